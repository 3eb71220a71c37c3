"""Assign a whole field, tile by tile, as the lazy `segments` product."""

from collections.abc import Callable
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import xarray as xr

from sift_dask.clustering.field import Field
from sift_dask.core.arrays import Array, Window, window_shape, windows
from sift_dask.core.products import grid_of, values_of

TILE = 256
HALO = 32
"""Pixels of context around a tile, past the reach of the widest pooling."""

Assign = Callable[[Field, np.random.Generator], tuple[Array, Array, Array]]
"""Responsibility (pixel, category), stability (pixel) and latents (pixel, dim)."""


def assign_tiles(
    bands: xr.Dataset, assign: Assign, *, categories: int, latent: int, spatial: bool, seed: int
) -> xr.Dataset:
    """Tiles depend on the field's shape alone, so neither chunks nor workers change a label."""
    grid = grid_of(bands)
    across = [-(-size // TILE) for size in grid.shape]
    sides = [-(-size // count) for size, count in zip(grid.shape, across, strict=True)]
    task = dask.delayed(_TileTask(assign, categories, latent, grid.pixel**2, spatial, seed))
    arrays = [
        each.chunk().data
        for each in (values_of(bands), bands.exposure, bands.live_time, bands.observed)
    ]
    rows: list[list[da.Array]] = [[] for _ in range(across[0])]
    for index, tile in windows(grid.shape, sides):
        wide = tuple(slice(max(part.start - HALO, 0), part.stop + HALO) for part in tile)
        inner = tuple(
            slice(t.start - w.start, t.stop - w.start) for t, w in zip(tile, wide, strict=True)
        )
        planes = task(index, inner, *(each[..., *wide] for each in arrays))
        shape = (2 + categories + latent, *window_shape(tile))
        rows[index[0]].append(da.from_delayed(planes, shape, np.float32))
    stacked = da.block(rows)
    variables = {
        "label": (("y", "x"), stacked[0].astype(np.int16)),
        "stability": (("y", "x"), stacked[1]),
        "responsibility": (("category", "y", "x"), stacked[2 : 2 + categories]),
        "latent": (("dim", "y", "x"), stacked[2 + categories :]),
    }
    return xr.Dataset(variables, {"category": np.arange(categories)}, {"wcs": grid.header})


@dataclass(frozen=True)
class _TileTask:
    assign: Assign
    categories: int
    latent: int
    pixel_area: float
    spatial: bool
    seed: int

    def __call__(
        self,
        index: tuple[int, ...],
        inner: Window,
        values: Array,
        exposure: Array,
        live: Array,
        observed: Array,
    ) -> Array:
        """Label, stability, responsibilities and latents, as planes."""
        planes = np.full((2 + self.categories + self.latent, *observed.shape), np.nan, np.float32)
        planes[0] = -1
        if observed[inner].any():
            field = Field.of_images(
                values, np.stack([exposure, live]) * self.pixel_area, observed, self.spatial
            )
            responsibility, stability, latents = self.assign(
                field, np.random.default_rng([self.seed, *index])
            )
            planes[:, observed] = np.column_stack(
                [responsibility.argmax(axis=1), stability, responsibility, latents]
            ).T
        return planes[:, *inner]
