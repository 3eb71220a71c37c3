"""Survey tiles full of structure, stars and noise, for tests of speed and flux."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from sift_dask.core.arrays import Array


def mottled_sky(shape: tuple[int, int], seed: int) -> Array:
    """Broad waves about a level of 10, white noise of 1, and one star in 5,000 pixels."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape, np.float32)
    y, x = (np.arange(size, dtype=np.float32) for size in shape)
    values += 10 + 3 * np.sin(y / 83)[:, None] * np.cos(x / 59)
    stars = values.size // 5000
    values.ravel()[rng.integers(0, values.size, stars)] += 50 * rng.pareto(1.5, stars)
    return values


def write_tile(
    path: Path, values: Array, wcs: WCS, *, beam: float | None = None, **cards: Any
) -> Path:
    """A FITS image in MJy/sr, unless `cards` say otherwise. `beam` is in arcsec."""
    header = wcs.to_header()
    shape = {} if beam is None else {"BMAJ": beam / 3600, "BMIN": beam / 3600, "BPA": 0.0}
    header.update({"BUNIT": "MJy/sr"} | shape | cards)
    fits.writeto(path, values, header, overwrite=True)
    return path
