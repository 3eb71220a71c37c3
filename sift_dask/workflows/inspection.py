"""Look into a store: `sift info` and `sift.wcs`."""

import os
from collections.abc import Iterator
from pathlib import Path

import fsspec
import xarray as xr
from astropy.wcs import WCS
from dask.utils import format_bytes

from sift_dask.core.errors import InputError
from sift_dask.core.products import grid_of
from sift_dask.reporting.summary import provenance_facts
from sift_dask.store.chunks import faults
from sift_dask.store.layout import WORK
from sift_dask.store.reading import finished_products, open_product, stale_products


def wcs(product: xr.Dataset | xr.DataTree) -> WCS:
    """The celestial WCS of a whole product, such as `run["segments"]`."""
    dataset = product.to_dataset() if isinstance(product, xr.DataTree) else product
    if not dataset.attrs.get("wcs"):
        raise InputError('this has no sky grid. Give a product that has one, such as run["cube"]')
    grid = grid_of(dataset)
    if list(grid.shape) != dataset.attrs.get("shape", list(grid.shape)):
        raise InputError(
            "this is a part of a product, and its header describes the whole. "
            "Slice the whole product's WCS in the same way: sift.wcs(product)[y0:y1, x0:x1]"
        )
    return grid.wcs()


def info(store: str | os.PathLike[str]) -> str:
    """A store's products, with their state, variables, sizes and provenance."""
    return "\n".join(_lines(os.fspath(store)))


def _lines(location: str) -> Iterator[str]:
    products = finished_products(location)
    stale = stale_products(products)
    filesystem, root = fsspec.url_to_fs(location)
    yield location
    for name, attrs in products.items():
        local = "file" in filesystem.protocol
        broken = list(faults(Path(root) / name, attrs["variables"])) if local else []
        state = "out of date" if name in stale else "finished"
        if broken:
            state = f"damaged: {len(broken)} of its files, such as {broken[0]}"
        size = f", {format_bytes(filesystem.du(f'{root}/{name}'))} on disk" if local else ""
        yield f"\n{name} ({state}{size})"
        variables = {} if broken else open_product(f"{location}/{name}").data_vars
        for key, variable in variables.items():
            shape = ", ".join(f"{dim}: {length}" for dim, length in variable.sizes.items())
            yield f"  {key}({shape})  {variable.dtype}, {variable.attrs['units']}"
        facts = provenance_facts(attrs["provenance"])
        yield from (f"  {label}: {fact}" for label, fact in facts.items() if fact)
    for folder in sorted(Path(root).glob(f"{WORK}/*-*")):
        yield f"\n{folder.name.split('-')[0]} (unfinished: run its command again to resume)"
