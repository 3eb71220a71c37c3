"""`sift export`: a product, a variable or a figure to a file, in the format of its extension."""

import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import xarray as xr

from sift_dask.core.errors import InputError
from sift_dask.core.files import replacing
from sift_dask.core.products import PRODUCTS
from sift_dask.formats.image_export import write_cutouts, write_images
from sift_dask.formats.table_export import write_table
from sift_dask.store.reading import open_store

MAX_TABLE_ROWS = 20_000_000
FIGURES = "figures"

_KINDS = {".fits": "fits", ".fit": "fits", ".csv": "csv", ".ecsv": "ecsv"}
_FIGURE_KINDS = (".png", ".pdf", ".svg")


def export(
    store: str | os.PathLike[str],
    product: str,
    file: str | os.PathLike[str],
    *,
    overwrite: bool = False,
) -> Path:
    """Write `PRODUCT`, `PRODUCT/VARIABLE` or `figures/NAME` to a file, and return its path."""
    run, path = open_store(store), Path(file).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}. Make it first")
    name, _, variable = product.strip("/").partition("/")
    _check_choice(f"{store} has no product", name, [*run.children, FIGURES])
    if name == FIGURES:
        _export_figure(run, os.fspath(store), variable, path)
        return path
    dataset = run[name].to_dataset()
    if variable:
        _check_choice(f"{name} has no variable", variable, dataset.data_vars)
    write = _writer(dataset, [variable] if variable else _declared(name, dataset), path)
    with replacing(path) as partial:
        write(partial)
    return path


def _declared(product: str, dataset: xr.Dataset) -> list[str]:
    """The variables in their declared order, which has the main one first."""
    return [name for name in PRODUCTS[product] if name in dataset.data_vars]


def _writer(dataset: xr.Dataset, names: list[str], path: Path) -> Callable[[Path], None]:
    _check_choice(f"{path}: data cannot be written as", path.suffix.lower(), _KINDS)
    kind = _KINDS[path.suffix.lower()]
    images = [name for name in names if dataset[name].dims[-2:] == ("y", "x")]
    if images and kind == "fits":
        write = write_cutouts if "source" in dataset.dims else write_images
        return lambda target: write(dataset, images, target)
    # Of a product about sources, the table is its catalogue.
    names = [name for name in names if dataset[name].dims == ("source",)] or names
    widest = max((set(dataset[name].dims) for name in names), key=len)
    if any(not set(dataset[name].dims) <= widest for name in names):
        raise InputError(
            f"{path}: {', '.join(names)} have different dimensions. Export one, as PRODUCT/VARIABLE"
        )
    if math.prod(dataset.sizes[dim] for dim in widest) > MAX_TABLE_ROWS:
        raise InputError(f"{path}: that makes over {MAX_TABLE_ROWS:,} rows. Export it as .fits")
    return lambda target: write_table(dataset[names], target, kind)


def _export_figure(run: xr.DataTree, store: str, name: str, path: Path) -> None:
    from sift_dask.reporting.pages import page_of

    panels = {panel.name: panel for panel in page_of(run, store).panels}
    _check_choice("there is no figure", name, panels)
    _check_choice(f"{path}: a figure cannot be written as", path.suffix.lower(), _FIGURE_KINDS)
    panels[name].save(path)


def _check_choice(complaint: str, given: str, choices: Iterable[object]) -> None:
    names = [str(each) for each in choices]
    if given not in names:
        raise InputError(f"{complaint} {given!r}. Choose from {', '.join(names)}")
