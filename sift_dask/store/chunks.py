"""Write a lazy dataset as Zarr, one task to one whole chunk, and check what is on disk."""

import json
import math
import operator
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.task_spec import DataNode, Task, TaskRef
from numcodecs import Blosc
from zarr.codecs import BloscCodec, Crc32cCodec

from sift_dask.compute.engine import Engine
from sift_dask.compute.fusion import fuse_branches
from sift_dask.core.arrays import Array, Window, window_shape, windows
from sift_dask.core.files import PARTIAL, replacing
from sift_dask.store.layout import METADATA, checksum, checksum_holds

CHUNK_BYTES = 4 * 2**20
"""The size of a chunk of a variable that comes without chunks."""

_BLOSC = Blosc("lz4", 5, Blosc.SHUFFLE)
_THOROUGH_BYTES = 2**27


def write_variables(dataset: xr.Dataset, folder: Path, engine: Engine, label: str) -> None:
    """Write every chunk that `folder` does not hold, whole, already."""
    graph: dict[Any, Any] = {}
    keys = []
    for left in folder.glob(f"*/{PARTIAL}*"):
        left.unlink(missing_ok=True)
    for name, variable in dataset.variables.items():
        path = folder / str(name)
        data = _regular(variable.data) if variable.chunks else variable.values
        array = _create(path, variable, data, _coordinates(dataset, str(name)))
        write = (
            _NumberWriter(path, array.chunks, array.dtype)
            if array.dtype.kind in "biuf"
            else array.__setitem__
        )
        missing = [
            (index, window)
            for index, window in windows(array.shape, array.chunks)
            if not _whole(path / _chunk_name(index))
        ]
        if isinstance(data, np.ndarray):
            for _, window in missing:
                write(window, data[window])
            continue
        target = DataNode(f"array-{uuid.uuid4().hex}", write)
        graph |= {**data.__dask_graph__(), target.key: target}
        for index, window in missing:
            key = (f"write-{target.key}", *index)
            graph[key] = Task(
                key, operator.call, target.ref(), window, TaskRef((data.name, *index))
            )
            keys.append(key)
    engine.run(*fuse_branches(graph, keys), label)


def finish(folder: Path, attributes: dict[str, Any]) -> None:
    """Write the group's metadata. Until then no reader takes the folder for a product."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    with replacing(folder / METADATA) as partial:
        partial.write_text(json.dumps(group, indent=2, allow_nan=False))


def faults(folder: Path, variables: list[str], *, thorough: bool = True) -> Iterator[Path]:
    """The lost and damaged files of a product.

    Unless `thorough`, only so much is read of the chunks that nothing has touched since.
    """
    finished, read = (folder / METADATA).stat().st_mtime_ns, 0
    for name in variables:
        try:
            metadata = json.loads((folder / name / METADATA).read_bytes())
        except (FileNotFoundError, ValueError):
            yield folder / name / METADATA
            continue
        present = {each.name: each.stat() for each in os.scandir(folder / name)}
        for index, _ in windows(
            metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        ):
            status = present.get(chunk := _chunk_name(index))
            read += status.st_size if status else 0
            trusted = (
                not thorough
                and read > _THOROUGH_BYTES
                and status
                and status.st_size
                and status.st_mtime_ns <= finished
            )
            if not (trusted or _whole(folder / name / chunk)):
                yield folder / name / chunk


def _regular(data: da.Array) -> da.Array:
    """Zarr's chunks are all one size; tasks that share a chunk would overwrite one another."""
    return data.rechunk(tuple(max(size, 1) for size in data.chunksize))


def _create(path: Path, variable: xr.Variable, data: Any, extra: dict[str, str]) -> zarr.Array:
    if isinstance(data, da.Array):
        chunks = data.chunksize
    else:
        rows = max(1, CHUNK_BYTES // max(1, math.prod(data.shape[1:]) * data.itemsize))
        chunks = (min(rows, data.shape[0]), *data.shape[1:])
    # The metadata alone is written anew; chunks from an interrupted run stay.
    (path / METADATA).unlink(missing_ok=True)
    return zarr.create_array(
        zarr.storage.LocalStore(path),
        shape=data.shape,
        chunks=tuple(max(int(size), 1) for size in chunks),
        dtype=str if data.dtype.kind in "OUT" else data.dtype,
        fill_value=np.nan if data.dtype.kind == "f" else None,
        compressors=[
            BloscCodec(cname="lz4", clevel=_BLOSC.clevel, shuffle="shuffle"),
            Crc32cCodec(),
        ],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=[str(dim) for dim in variable.dims],
        attributes={**variable.attrs, **extra},
        config={"write_empty_chunks": True},
    )


def _coordinates(dataset: xr.Dataset, name: str) -> dict[str, str]:
    """The attribute by which xarray finds coordinates that are not dimensions."""
    others = [str(each) for each in dataset[name].coords if each not in dataset.dims]
    return {"coordinates": " ".join(others)} if others and name in dataset.data_vars else {}


@dataclass(frozen=True)
class _NumberWriter:
    """Encodes a chunk in the task's own thread. Zarr copies each on the one thread of its loop."""

    folder: Path
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    def __call__(self, window: Window, block: Array) -> None:
        if block.shape != window_shape(window):
            raise ValueError(
                f"a block of {self.folder.name} has the shape {block.shape}, for {window}"
            )
        whole = block
        if block.shape != self.chunks:
            whole = np.full(self.chunks, np.nan if self.dtype.kind == "f" else 0, self.dtype)
            whole[tuple(map(slice, block.shape))] = block
        packed = _BLOSC.encode(np.ascontiguousarray(whole, self.dtype.newbyteorder("<")))
        index = tuple(part.start // size for part, size in zip(window, self.chunks, strict=True))
        with replacing(self.folder / _chunk_name(index)) as partial, partial.open("wb") as file:
            file.writelines([packed, checksum(packed)])


def _chunk_name(index: tuple[int, ...]) -> str:
    return ".".join(["c", *map(str, index)])


def _whole(path: Path) -> bool:
    return path.is_file() and checksum_holds(path.read_bytes())
