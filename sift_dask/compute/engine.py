"""Run Dask graphs, the same ones on threads and on `distributed`."""

import operator
import sys
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import dask
import dask.threaded
from dask.optimization import cull
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task

from sift_dask.compute.progress import Reporter, Update
from sift_dask.core.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
R = TypeVar("R")
Graph = Mapping[Any, Any]

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 600


class Engine(ABC):
    """A scheduler, and a progress bar for each piece of work."""

    name: str

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter

    def run(self, graph: Graph, keys: Sequence[Any], label: str) -> list[Any]:
        """Compute `keys`, and nothing else in the graph."""
        if not keys:
            return []
        needed, _ = cull(dict(graph), list(keys))
        with self.reporter.bar(label) as update:
            return self._run(needed, list(keys), update)

    def map(self, function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
        """Apply `function` to each item, in parallel."""
        name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
        shared = DataNode(f"function-{name}", function)
        tasks = [
            Task((name, i), operator.call, shared.ref(), DataNode(None, item))
            for i, item in enumerate(items)
        ]
        graph = {node.key: node for node in [shared, *tasks]}
        return self.run(graph, [task.key for task in tasks], label)

    def call(self, function: Callable[[Update], R], label: str) -> R:
        """Run one long task, such as training, that reports its own progress."""
        return self.call_each([function], label)[0]

    @abstractmethod
    def call_each(self, functions: Sequence[Callable[[Update], R]], label: str) -> list[R]:
        """Run several, side by side."""

    @abstractmethod
    def get(self, graph: Any, keys: Any, **options: Any) -> Any:
        """The scheduler itself, for `compute(scheduler=engine.get)`."""

    @abstractmethod
    def _run(self, graph: Graph, keys: list[Any], update: Update) -> list[Any]: ...


class _Threads(Engine):
    name = "threads"

    def __init__(self, reporter: Reporter, pool: ThreadPoolExecutor) -> None:
        super().__init__(reporter)
        self._pool = pool

    def call_each(self, functions: Sequence[Callable[[Update], R]], label: str) -> list[R]:
        shares, stopping = [0.0] * len(functions), threading.Event()
        with self.reporter.bar(label) as update:

            def report(index: int, done: int, total: int) -> None:
                # Ctrl-C reaches only the main thread. The others learn of it here.
                if stopping.is_set():
                    raise KeyboardInterrupt
                shares[index] = done / total
                update(round(1e6 * sum(shares)), 10**6 * len(shares))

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


class _Distributed(Engine):
    def __init__(self, reporter: Reporter, client: "Client", name: str) -> None:
        super().__init__(reporter)
        self._client = client
        self.name = name

    def call_each(self, functions: Sequence[Callable[[Update], R]], label: str) -> list[R]:
        return self.map(operator.methodcaller("__call__", _ignore_progress), functions, label)

    def get(self, graph: Any, keys: Any, **options: Any) -> Any:
        return self._client.get(graph, keys, **options)

    def _run(self, graph: Graph, keys: list[Any], update: Update) -> list[Any]:
        from distributed import as_completed

        futures = self._client.get(graph, keys, sync=False)
        try:
            for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
                if future.status != "finished":
                    future.result()
                update(done, len(keys))
            return list(self._client.gather(futures))
        except BaseException:
            self._client.cancel(futures)
            raise


def _ignore_progress(done: int, total: int) -> None:
    pass


@contextmanager
def start_engine(scheduler: str | None, reporter: Reporter) -> Iterator[Engine]:
    """Start or join a scheduler. Within the block it is Dask's default too."""
    with ExitStack() as stack:
        engine = _start(scheduler, reporter, stack)
        stack.enter_context(dask.config.set(scheduler=engine.get))
        yield engine


def _start(scheduler: str | None, reporter: Reporter, stack: ExitStack) -> Engine:
    if scheduler is None and (active := _active_client()) is not None:
        return _Distributed(reporter, active, "distributed (active client)")
    if scheduler in (None, "threads"):
        pool = ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)
        # Running tasks finish before the store's lock is let go.
        stack.callback(pool.shutdown, cancel_futures=True)
        return _Threads(reporter, pool)
    if scheduler == "local":
        return _Distributed(reporter, _local_client(stack), "distributed (local)")
    client = stack.enter_context(_connect(scheduler))
    _wait_for_a_worker(client, scheduler, reporter)
    return _Distributed(reporter, client, "distributed (address)")


def _active_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def _local_client(stack: ExitStack) -> "Client":
    from distributed import Client, LocalCluster

    # Without a dashboard the scheduler still serves HTTP, by default on every interface.
    cluster = LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    )
    stack.enter_context(cluster)
    return stack.enter_context(Client(cluster, set_as_default=False))


def _connect(address: str) -> "Client":
    from distributed import Client

    if ":" not in address:
        raise InputError(
            f"--scheduler {address}: give threads, local, or an address such as tcp://host:8786"
        )
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). "
            "Check the address, or use --scheduler local"
        ) from None


def _wait_for_a_worker(client: "Client", address: str, reporter: Reporter) -> None:
    if client.nthreads():
        return
    reporter.say(f"{address} has no workers yet; waiting up to {WORKER_WAIT_SECONDS} s for one")
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise InputError(f"--scheduler {address}: no worker joined. Start one and rerun") from None
