"""Constants that make overlapping tiles agree."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from sift_dask.core.arrays import Map
from sift_dask.core.errors import InputError
from sift_dask.core.sky import Projection
from sift_dask.imaging.render import render
from sift_dask.imaging.tile import Band, Tile, lattice, whole

_SIDE = 256
"""An overlap is compared in at most this many pixels a side."""


def match_backgrounds(band: Band, readable: Band, map: Map) -> Band:
    """The least constants that best remove each overlap's median difference.

    `readable` is the same band, unpacked.
    """
    if band.tiles[0].planes.shape[0] > 1:
        raise InputError(
            f"--band {band.name} holds cubes, and --match-backgrounds is for images. Drop it"
        )
    numbers = {tile.path: i for i, tile in enumerate(readable.tiles)}
    pairs = [
        (tile, other)
        for tile in readable.tiles
        for other in readable.near(np.array(tile.centre), tile.radius)
        if numbers[other.path] > numbers[tile.path]
    ]
    differences, pixels = np.reshape(map(_difference, pairs, "matching backgrounds"), (-1, 2)).T
    if not pixels.any():
        return band
    ends = np.array([[numbers[tile.path] for tile in pair] for pair in pairs])
    weights = np.sqrt(pixels)
    places = np.repeat(np.arange(len(pairs)), 2), ends.ravel()
    design = sparse.csr_array(
        (np.outer(weights, [-1, 1]).ravel(), places), (len(pairs), len(numbers))
    )
    offsets = lsqr(
        design, weights * differences, atol=1e-12, btol=1e-12, iter_lim=20 * len(numbers)
    )[0]
    return replace(
        band, tiles=[replace(t, offset=float(o)) for t, o in zip(band.tiles, offsets, strict=True)]
    )


def _difference(pair: tuple[Tile, Tile]) -> tuple[float, float]:
    """The first tile less the second, and the number of pixels that say so."""
    first, second = pair
    outline = second.footprint.projection.to_sky(*lattice(whole(second.grid.shape), 17))
    pixels = first.footprint.projection.to_pixels(outline.reshape(3, -1))[::-1]
    pixels = pixels[:, np.isfinite(pixels[0])]
    low = np.maximum(pixels.min(axis=1, initial=np.inf), 0)
    high = np.minimum(pixels.max(axis=1, initial=-np.inf) + 1, first.grid.shape)
    if np.any(high - low < 1):
        return 0.0, 0.0
    factor = max(1, int(min((high - low).max() / _SIDE, (high - low).min() / 4)))
    grid = Projection(first.grid.binned(factor).wcs())
    window = tuple(
        slice(int(a // factor), int(-(-b // factor))) for a, b in zip(low, high, strict=True)
    )
    (one, one_covered), (other, other_covered) = (
        render(Band("", [tile]), grid, window, slice(0, 1), None) for tile in pair
    )
    both = np.minimum(one_covered, other_covered) > 0.99
    return (
        (float(np.median((one - other)[both])), float(both.sum() * factor**2))
        if both.any()
        else (0.0, 0.0)
    )
