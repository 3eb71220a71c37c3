"""Everyday commands and awkward inputs, as whole processes and as Python calls.

Name the parts to run, or none for all: everyday, observations, tiles.
"""

import gzip
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sift_dask as sift
from benchmarks.imaging import equatorial
from benchmarks.measure import SIFT, process, run_parts, target
from sift_dask.simulate.observations import acis_columns, write_events
from sift_dask.simulate.remnant import remnant
from sift_dask.simulate.tiles import mottled_sky, write_tile
from sift_dask.workflows.demo import EVENTS


def both(
    name: str, arguments: list[object], call: Callable[[], object] | None, store: Path | None = None
) -> float:
    """Print the time of a command and, with its imports done, of its function."""
    cost, times = process([*SIFT, *arguments], store, repeats=2), []
    for _ in range(2 if call else 0):
        if store:
            shutil.rmtree(store, ignore_errors=True)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(f"{name:36} {cost}" + (f"; in Python {min(times):5.2f} s" if times else ""), flush=True)
    return cost.seconds


def everyday(folder: Path) -> None:
    store, image = folder / "run.zarr", folder / "cube.fits"
    segment = ["segment", EVENTS, "-o", store, "--quiet"]
    target("sift --help, in seconds", both("--help", ["--help"], None), most=0.5)
    both("segment", segment, lambda: sift.segment(EVENTS, store, quiet=True), store)
    both("segment --scheduler local", [*segment, "--scheduler=local"], None, store)
    target(
        "a rerun, in seconds",
        both("a rerun", segment, lambda: sift.segment(EVENTS, store, quiet=True)),
        most=2,
    )
    both("info", ["info", store], lambda: sift.info(store))
    both("report", ["report", store], lambda: sift.report(store))
    both(
        "export of the cube",
        ["export", store, "cube", image, "--overwrite"],
        lambda: sift.export(store, "cube", image, overwrite=True),
    )
    target(
        "a rerun of the demo's population, in seconds",
        process([*SIFT, "demo", "population", "-o", folder, "--quiet"]).seconds,
        most=2,
    )


def observations(folder: Path) -> None:
    scene, store = remnant(15, seed=304, size=200), folder / "run.zarr"
    files = [
        write_events(
            folder / f"{i}.fits", acis_columns(scene.observe(i), i), TCRVL1=6.33 + i / 1000
        )
        for i in range(40)
    ]
    for path in files:
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    for name, own in (
        ("forty observations", files),
        ("the same, gzipped", [each.with_suffix(".gz") for each in files]),
    ):
        both(
            name,
            ["cube", *own, "-o", store, "--quiet"],
            lambda own=own: sift.cube(own, store, quiet=True),
            store,
        )


def tiles(folder: Path) -> None:
    store = folder / "run.zarr"
    for i, (x, y) in enumerate(np.ndindex(40, 25)):
        wcs = equatorial(30 + x / 20, y / 20, 128, 2)
        write_tile(folder / f"small{i}.fits", mottled_sky((128, 128), i), wcs)
    write_tile(folder / "huge.fits", mottled_sky((16_000, 16_000), 0), equatorial(30, 0, 16_000, 1))
    for name, pattern in (
        ("a thousand tiles of 128", "small*.fits"),
        ("one tile of 16,000", "huge.fits"),
    ):
        options = {"band": f"a={folder / pattern}", "frame": "galactic"}
        arguments = [
            "mosaic",
            *(f"--{key}={value}" for key, value in options.items()),
            "-o",
            store,
            "--quiet",
        ]
        both(
            name,
            arguments,
            lambda options=options: sift.mosaic(store, quiet=True, **options),
            store,
        )
        both("  with --scheduler local", [*arguments, "--scheduler=local"], None, store)
        target("  a rerun, in seconds", process([*SIFT, *arguments]).seconds, most=2)


if __name__ == "__main__":
    run_parts(everyday, observations, tiles)
