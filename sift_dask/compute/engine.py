"""Run Dask graphs, the same ones on threads and on `distributed`."""

import operator
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

import dask.threaded
from dask.optimization import cull
from dask.task_spec import DataNode, Task

from sift_dask.compute import devices
from sift_dask.compute.progress import Reporter, Shares, Update
from sift_dask.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Graph = Mapping[Any, Any]
_FEW_ITEMS = 16


class Placement(NamedTuple):
    """Where a network runs."""

    engine: "Engine"
    device: Literal["cpu", "cuda"]


class Engine(ABC):
    """A scheduler, and a progress bar for each piece of work."""

    without_gpu = "torch finds no GPU here. Use --device cpu"

    def __init__(self, name: str, reporter: Reporter) -> None:
        self.name, self.reporter = name, reporter

    def run(self, graph: Graph, keys: Sequence[Any], label: str) -> list[Any]:
        """Compute `keys`, and nothing else in the graph."""
        if not keys:
            return []
        needed, _ = cull(dict(graph), list(keys))
        with self.reporter.bar(label) as update:
            return self._run(needed, list(keys), update)

    def map(self, function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
        """Apply `function` to each item, in parallel."""
        return self.run(*self._mapped(function, items, label), label)

    def call(self, function: Callable[[Update], R], label: str) -> R:
        """Run one long task, such as training, that reports its own progress."""
        return self.call_each([function], label)[0]

    @abstractmethod
    def call_each(self, functions: Sequence[Callable[[Update], R]], label: str) -> list[R]:
        """Run several, side by side."""

    @abstractmethod
    def get(self, graph: Any, keys: Any, **options: Any) -> Any:
        """The scheduler itself, for `compute(scheduler=engine.get)`."""

    @cached_property
    def gpu(self) -> "Engine | None":
        """The engine of the workers that are meant to hold a GPU, if there are any."""
        return self if devices.gpu_count() else None

    def expect_gpu(self, requested: str) -> None:
        """Before long work, raise what can already be known to stand in the way of a device."""
        if requested == "cuda" and self.gpu is None:
            raise InputError(f"--device cuda: {self.without_gpu}")

    def place(self, requested: str, *, worthwhile: bool = True) -> Placement:
        """`auto` takes a GPU where there is one, and the work is `worthwhile`."""
        if requested == "cpu" or (requested == "auto" and not worthwhile):
            return Placement(self, "cpu")
        Engine.expect_gpu(self, requested)
        if self.gpu is None:
            return Placement(self, "cpu")
        if not self.gpu._gpus:
            cause = "the worker that is meant to hold a GPU has none that torch finds"
            if requested == "cuda":
                raise InputError(
                    f"--device cuda: {cause}. Check its driver, and its build of torch"
                )
            self.reporter.say(f"  {cause}, so it uses its CPU")
        return Placement(self.gpu, "cuda" if self.gpu._gpus else "cpu")

    def ask(self, question: Callable[[], R]) -> R:
        """What a worker answers."""
        answers: list[R] = self._run(
            *self._mapped(operator.call, [question], "asking"), lambda *_: None
        )
        return answers[0]

    @cached_property
    def _gpus(self) -> int:
        return self.ask(devices.gpu_count)

    @staticmethod
    def _mapped(
        function: Callable[[T], Any], items: Sequence[T], label: str
    ) -> tuple[Graph, list[Any]]:
        name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
        # A function that is in the graph once draws its tasks to the worker that holds it.
        shared = [DataNode(f"function-{name}", function)] * (len(items) > _FEW_ITEMS)
        own = shared[0].ref() if shared else DataNode(None, function)
        tasks = [
            Task((name, i), operator.call, own, DataNode(None, item))
            for i, item in enumerate(items)
        ]
        return {node.key: node for node in [*shared, *tasks]}, [task.key for task in tasks]

    @abstractmethod
    def _run(self, graph: Graph, keys: list[Any], update: Update) -> list[Any]: ...


class Threads(Engine):
    def __init__(self, reporter: Reporter, pool: ThreadPoolExecutor) -> None:
        super().__init__("threads", reporter)
        self._pool = pool

    def call_each(self, functions: Sequence[Callable[[Update], R]], label: str) -> list[R]:
        stopping = threading.Event()
        with self.reporter.bar(label) as update:
            shares = Shares(len(functions), update)

            def report(index: int, done: int, total: int) -> None:
                # Ctrl-C reaches only the main thread. The others learn of it here.
                if stopping.is_set():
                    raise KeyboardInterrupt
                shares.report(index, done, total)

            futures = [
                self._pool.submit(each, partial(report, i)) for i, each in enumerate(functions)
            ]
            try:
                return [future.result() for future in futures]
            finally:
                stopping.set()

    def get(self, graph: Any, keys: Any, **options: Any) -> Any:
        return dask.threaded.get(graph, keys, pool=self._pool, **options)

    def _run(self, graph: Graph, keys: list[Any], update: Update) -> list[Any]:
        waiting = set(keys)

        def finished(key: Any, *_: Any) -> None:
            waiting.discard(key)
            update(len(keys) - len(waiting), len(keys))

        return list(self.get(graph, keys, callbacks=[(None, None, None, finished, None)]))
