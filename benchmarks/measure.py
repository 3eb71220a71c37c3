"""Time whole processes, and print results beside their targets."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

SIFT = [sys.executable, "-m", "sift_dask"]
DATA_VARIABLE = "SIFT_TEST_DATA"

# A child's peak memory starts from its parent's, so a small parent stands between.
_PEAK = (
    "import resource, subprocess, sys;"
    "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


class Unavailable(Exception):
    """A part needs something that this machine lacks."""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.gigabytes:6.2f} GB"


def process(command: Sequence[object], output: Path | None = None, repeats: int = 3) -> Cost:
    """The best wall time of several runs, and their peak memory. `output` is removed before
    each."""
    costs = []
    for _ in range(repeats):
        if output is not None:
            shutil.rmtree(output, ignore_errors=True)
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _PEAK, *map(str, command)],
            check=True,
            stdout=subprocess.PIPE,
        )
        costs.append(Cost(time.perf_counter() - start, int(done.stdout) * 1024 / 1e9))
    return Cost(min(each.seconds for each in costs), max(each.gigabytes for each in costs))


def peer(name: str) -> list[str]:
    return [sys.executable, str(Path(__file__).parent / "peers" / f"{name}.py")]


def target(
    label: str, value: float, *, least: float | None = None, most: float | None = None
) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    goal = ", ".join(
        f"at {word} {bound:g}"
        for word, bound in (("least", least), ("most", most))
        if bound is not None
    )
    print(f"{label}: {value:.4g} ({goal}: {'met' if met else 'MISSED'})", flush=True)


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Those that the command line names, or all, each in a folder of its own."""
    by_name = {each.__name__: each for each in parts}
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                by_name[name](Path(scratch))
            except Unavailable as lack:
                print(f"{name} (NOT RUN: {lack})", flush=True)


def data_folder() -> Path:
    if DATA_VARIABLE not in os.environ:
        raise Unavailable(f"{DATA_VARIABLE} does not name the folder of real observations")
    return Path(os.environ[DATA_VARIABLE]).resolve()
