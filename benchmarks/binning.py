"""Events from FITS to a stored cube, beside astropy with numpy and with fast-histogram."""

import tempfile
from pathlib import Path

import numpy as np
import zarr

import sift_dask as sift
from benchmarks.measure import SIFT, peer, process, target
from sift_dask.simulate.observations import acis_columns, write_events
from sift_dask.simulate.remnant import remnant

EVENTS = 50_000_000
SIDE = 300
"""Pixels: the field of ACIS-I."""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scene = remnant(1, seed=1, size=SIDE)
        counts = remnant(EVENTS / scene.brightness.sum(), seed=1, size=SIDE).observe(1)
        columns = acis_columns(counts, 1)
        events = write_events(
            folder / "events.fits", columns | {"time": np.linspace(0, 1e4, counts.sum())}
        )
        del columns
        print(f"{counts.sum():,} events, {events.stat().st_size / 1e9:.1f} GB")

        store = folder / "sift.zarr"
        ours = process([*SIFT, "cube", events, "-o", store, "--quiet"], store)
        print(f"sift cube      {ours}")
        binned = sift.open(store)["cube"].counts.values
        assert np.array_equal(binned[: len(counts)], counts)
        for method, name, least in (("numpy", "np.histogramdd", 5), ("fast", "fast-histogram", 1)):
            output = folder / f"{method}.zarr"
            theirs = process([*peer("histogram"), method, events, output], output, repeats=2)
            print(f"{name} {theirs}")
            assert np.array_equal(zarr.open_array(output)[:], binned)
            target(f"speed over {name}", theirs.seconds / ours.seconds, least=least)
        target("peak memory in GB", ours.gigabytes, most=1)


if __name__ == "__main__":
    main()
