"""Open stores lazily, so that a lost, damaged or replaced chunk raises."""

import os
import warnings
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from sift_dask.core.arrays import Array, Window
from sift_dask.core.errors import StoreError
from sift_dask.core.schema import PRODUCTS
from sift_dask.store.layout import METADATA, checksum_holds, is_store, read_attributes
from sift_dask.store.provenance import Input

_REPAIR = "the command that made the store again, to repair it"


def open_store(store: str | os.PathLike[str], *, warn: bool = True) -> xr.DataTree:
    """Open a store, from a path or any fsspec URL, as a lazy tree with one node a product.

    Products that are out of date are left out, with a warning if `warn`.
    """
    location = os.fspath(store)
    products = finished_products(location)
    if not products:
        raise StoreError(f"{location} holds no finished product. Run its command again to resume")
    stale = stale_products(products)
    if stale and warn:
        warnings.warn(
            f"{location}: {', '.join(stale)} came from products that have since been replaced, and "
            "are left out. Run the command that made them again",
            stacklevel=2,
        )
    return xr.DataTree.from_dict(
        {name: open_product(f"{location}/{name}") for name in products if name not in stale}
    )


def open_product(location: str) -> xr.Dataset:
    """Open one product's folder or URL, which its `encoding` keeps as `source`."""
    filesystem, path = fsspec.url_to_fs(location)
    variables = (read_attributes(location) or {}).get("variables", [METADATA])
    if lost := [name for name in variables if not filesystem.exists(f"{path}/{name}/{METADATA}")]:
        raise StoreError(f"{location} has lost {', '.join(lost)}. Run {_REPAIR}")
    product = xr.open_zarr(
        _guarded(location), consolidated=False, zarr_format=3, decode_timedelta=False
    )
    product = product[[name for name in variables if name in product.variables]]
    product.encoding["source"] = location
    return product


def read_window(location: str, variable: str, window: Window) -> Array:
    """Part of one variable of a product, without Dask: for use inside a task."""
    return np.asarray(
        zarr.open_array(_guarded(location), path=variable, mode="r", zarr_format=3)[window]
    )


def _guarded(location: str) -> "_Guarded":
    filesystem, path = fsspec.url_to_fs(location)
    if "file" in filesystem.protocol:
        return _Guarded(LocalStore(path, read_only=True), location, Path(path) / METADATA)
    return _Guarded(FsspecStore.from_url(location, read_only=True), location, None)


def finished_products(location: str) -> dict[str, dict[str, Any]]:
    """The attributes of each finished product, in the order in which they are made."""
    if not is_store(location):
        raise StoreError(f"{location} is not a sift store. Give the folder that -o named")
    found = {name: read_attributes(f"{location}/{name}") for name in PRODUCTS}
    return {name: attrs for name, attrs in found.items() if attrs and "provenance" in attrs}


def product_input(role: str, location: str, name: str) -> Input:
    """Another store's product, as an input: it is known by its key."""
    products = finished_products(location)
    if name not in products:
        raise StoreError(f"{location} has no finished {name}. Give a store that has one")
    path = location if "://" in location else str(Path(location).resolve())
    return Input(role=role, path=path, fingerprint="key:" + products[name]["provenance"]["key"])


def stale_products(products: dict[str, dict[str, Any]]) -> list[str]:
    """Those made from a product that has been replaced since."""
    stale: list[str] = []
    for name, attrs in products.items():
        if any(
            parent in stale or (parent in products and products[parent]["provenance"]["key"] != key)
            for parent, key in attrs["provenance"]["after"].items()
        ):
            stale.append(name)
    return stale


class _Guarded(WrapperStore[Store]):
    """Zarr reads a missing chunk as blank, and a replaced one under the old metadata."""

    def __init__(self, store: Store, location: str, metadata: Path | None) -> None:
        super().__init__(store)
        self._location = location
        self._metadata = metadata
        self._opened = self._written()

    def _written(self) -> int | None:
        exists = self._metadata is not None and self._metadata.exists()
        return self._metadata.stat().st_mtime_ns if self._metadata and exists else None

    def __dask_tokenize__(self) -> tuple[str, int | None]:
        return self._location, self._opened

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if not key.rpartition("/")[2].startswith("c."):
            return value
        if self._written() != self._opened:
            raise StoreError(f"{self._location} was replaced after it was opened. Open it again")
        if value is None or not checksum_holds(value.to_bytes()):
            fault = "missing. Run" if value is None else "damaged. Delete it, and run"
            raise StoreError(f"{self._location}/{key} is {fault} {_REPAIR}")
        return value


def open_model_product(store: str, name: str) -> xr.Dataset:
    """One product of the store that `--model` names."""
    return open_product(f"{product_input('model', store, name).path}/{name}")
