"""Write a lazy dataset as Zarr, one task to one whole chunk, and check what is on disk."""

import json
import math
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.task_spec import DataNode, Task, TaskRef
from zarr.codecs import BloscCodec, Crc32cCodec

from sift_dask.compute.engine import Engine
from sift_dask.core.arrays import Array, Window, windows
from sift_dask.core.files import replacing
from sift_dask.store.layout import METADATA, checksum_holds

CHUNK_BYTES = 4 * 2**20
"""The size of a chunk of a variable that comes without chunks."""


def write_variables(dataset: xr.Dataset, folder: Path, engine: Engine, label: str) -> None:
    """Write every chunk that `folder` does not hold, whole, already."""
    graph: dict[Any, Any] = {}
    keys = []
    for name, variable in dataset.variables.items():
        path = folder / str(name)
        data = _regular(variable.data) if variable.chunks else variable.values
        array = _create(path, variable, data, _coordinates(dataset, str(name)))
        missing = [
            (index, window)
            for index, window in windows(array.shape, array.chunks)
            if not _whole(_chunk_path(path, index))
        ]
        if isinstance(data, np.ndarray):
            for _, window in missing:
                _write_chunk(array, window, data[window])
            continue
        target = DataNode(f"array-{uuid.uuid4().hex}", array)
        graph |= {**data.__dask_graph__(), target.key: target}
        for index, window in missing:
            key = (f"write-{target.key}", *index)
            graph[key] = Task(key, _write_chunk, target.ref(), window, TaskRef((data.name, *index)))
            keys.append(key)
    engine.run(graph, keys, label)


def finish(folder: Path, attributes: dict[str, Any]) -> None:
    """Write the group's metadata. Until then no reader takes the folder for a product."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    with replacing(folder / METADATA) as partial:
        partial.write_text(json.dumps(group, indent=2, allow_nan=False))


def faults(folder: Path, variables: list[str]) -> Iterator[Path]:
    """The lost and damaged files of a product."""
    for name in variables:
        try:
            metadata = json.loads((folder / name / METADATA).read_bytes())
        except (FileNotFoundError, ValueError):
            yield folder / name / METADATA
            continue
        chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        paths = (_chunk_path(folder / name, i) for i, _ in windows(metadata["shape"], chunks))
        yield from (path for path in paths if not _whole(path))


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
        compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=[str(dim) for dim in variable.dims],
        attributes={**variable.attrs, **extra},
        config={"write_empty_chunks": True},
    )


def _coordinates(dataset: xr.Dataset, name: str) -> dict[str, str]:
    """The attribute by which xarray finds coordinates that are not dimensions."""
    others = [str(each) for each in dataset[name].coords if each not in dataset.dims]
    return {"coordinates": " ".join(others)} if others and name in dataset.data_vars else {}


def _write_chunk(array: zarr.Array, window: Window, block: Array) -> None:
    array[window] = block


def _chunk_path(array: Path, index: tuple[int, ...]) -> Path:
    return array / ".".join(["c", *map(str, index)])


def _whole(path: Path) -> bool:
    return path.is_file() and checksum_holds(path.read_bytes())
