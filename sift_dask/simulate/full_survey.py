"""A survey of any size, simulated on every core."""

from pathlib import Path

import dask
import numpy as np

from sift_dask.simulate.population import CLASSES, TILE_SOURCES, Survey, write_tiles

_PART = 16 * TILE_SOURCES


def full_survey(folder: str | Path, sources: int = 100_000, *, seed: int = 0) -> Survey:
    """As `population.survey`, with the classes drawn at random. 100,000 sources take 15 GB."""
    kinds = np.random.default_rng(seed).choice(CLASSES, sources).tolist()
    parts = [
        dask.delayed(write_tiles, traverse=False)(
            Path(folder), tuple(kinds[first : first + _PART]), first, (seed, first)
        )
        for first in range(0, sources, _PART)
    ]
    rows = dask.compute(*parts, scheduler="processes" if len(parts) > 1 else "sync", chunksize=1)
    return Survey.of(Path(folder), kinds, [row for part in rows for row in part])
