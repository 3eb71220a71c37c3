"""Array types, and lazy arrays whose blocks come from a function of a window."""

import itertools
import operator
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Window = tuple[slice, ...]

T = TypeVar("T")
R = TypeVar("R")


class Map(Protocol):
    """A parallel `map`, handed to a stage so that it need not know the scheduler."""

    def __call__(self, function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]: ...


def serial_map(function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """The `Map` that runs in the calling thread."""
    return [function(item) for item in items]


def windows(
    shape: Sequence[int], chunks: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Window]]:
    """Each block's index and slices, in C order."""
    counts = [range(-(-size // chunk)) for size, chunk in zip(shape, chunks, strict=True)]
    for index in itertools.product(*counts):
        yield (
            index,
            tuple(
                slice(i * chunk, min((i + 1) * chunk, size))
                for i, chunk, size in zip(index, chunks, shape, strict=True)
            ),
        )


def window_shape(window: Window) -> tuple[int, ...]:
    """The shape of the block that `window` selects."""
    return tuple(part.stop - part.start for part in window)


def from_windows(
    read: Callable[[Window], Array], shape: Sequence[int], chunks: Sequence[int], dtype: DTypeLike
) -> da.Array:
    """A lazy array whose every task is `read` and a window; `read` is in the graph once."""
    name = f"block-{uuid.uuid4().hex}"
    reader = DataNode(f"reader-{name}", read)
    graph: dict[Any, Any] = {reader.key: reader}
    for index, window in windows(shape, chunks):
        key = (name, *index)
        graph[key] = Task(key, _read_block, reader.ref(), window)
    blocks = da.core.normalize_chunks(tuple(chunks), tuple(shape))
    return da.Array(graph, name, blocks, meta=np.empty((0,) * len(shape), dtype))


def several_from_windows(
    read: Callable[[Window], dict[str, Array]],
    shape: Sequence[int],
    chunks: Sequence[int],
    outputs: Mapping[str, tuple[tuple[int, ...], DTypeLike]],
) -> dict[str, da.Array]:
    """As `from_windows`, for arrays that one task makes together.

    `outputs` gives each one's type, and any further dimensions that it has, which are not chunked.
    """
    together = from_windows(read, shape, chunks, object)  # type: ignore[arg-type]
    arrays = {}
    for output, (further, dtype) in outputs.items():
        name, graph = f"{output}-{together.name}", dict(together.dask)
        for index, _ in windows(shape, chunks):
            key = (name, *index, *[0] * len(further))
            graph[key] = Task(
                key, operator.getitem, TaskRef((together.name, *index)), DataNode(None, output)
            )
        blocks = (*together.chunks, *((size,) for size in further))
        arrays[output] = da.Array(graph, name, blocks, meta=np.empty((0,) * len(blocks), dtype))
    return arrays


def _read_block(read: Callable[[Window], Array], window: Window) -> Array:
    return read(window)
