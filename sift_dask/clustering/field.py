"""A patch of sky in bands: the plain arrays that the segmentation works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import xarray as xr

from sift_dask.core.arrays import Array, Window, windows
from sift_dask.core.convolution import separable
from sift_dask.core.products import grid_of, values_of

SAMPLE_PIXELS = 200_000
"""Models are fitted on no more observed pixels than this."""
SCALES = (0.0, 0.6, 1.0, 2.0, 4.0, 8.0)
"""Sigmas, in pixels, of the smoothings tried in turn where a pixel alone says too little."""

_SAMPLE_TILE = 64
_GAP = 26
"""Blank rows between patches that are laid side by side: more than any smoothing reaches."""
_TRUNCATE = 3.0
_STEPS = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]


@dataclass(frozen=True)
class Field:
    """Arrays over the observed pixels only, in C order; `observed` says where those lie."""

    observed: Array
    values: Array
    """(pixel, band)."""
    exposure: Array
    """(pixel, 2): exposure and live time, each times the pixel's area."""
    spatial: bool = True
    """Whether a pixel may learn from its neighbours."""

    @classmethod
    def of(cls, bands: xr.Dataset, *, spatial: bool) -> "Field":
        """Load a `bands` product, or a window of one."""
        bands = bands.compute()
        exposure = np.stack([bands.exposure.values, bands.live_time.values])
        area = grid_of(bands).pixel ** 2
        return cls.of_images(
            values_of(bands).values, exposure * area, bands.observed.values, spatial
        )

    @classmethod
    def of_images(cls, values: Array, exposure: Array, observed: Array, spatial: bool) -> "Field":
        pixels = np.ascontiguousarray(values[:, observed].T, np.float32)
        return cls(observed, pixels, exposure[:, observed].T.astype(np.float64), spatial)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def scales(self) -> tuple[float, ...]:
        return SCALES if self.spatial else SCALES[:1]

    @cached_property
    def totals(self) -> Array:
        return self.values.sum(axis=1)

    @cached_property
    def neighbours(self) -> Array:
        """(pixel, 8): four sides, then four corners. `len(self)` stands for none."""
        index = np.pad(self._numbers.astype(np.uint32), 1, constant_values=len(self))
        y, x = np.nonzero(self.observed)
        return np.stack([index[y + 1 + dy, x + 1 + dx] for dy, dx in _STEPS], axis=1)

    @cached_property
    def _places(self) -> Array:
        return np.flatnonzero(self.observed)

    @cached_property
    def _numbers(self) -> Array:
        """Each place's pixel, or `len(self)` for none."""
        numbers = np.full(self.observed.shape, len(self), np.intp)
        numbers[self.observed] = np.arange(len(self))
        return numbers

    def image(self, values: Array, fill: float = 0) -> Array:
        """Put per-pixel values, (pixel, ...), back on the sky as (y, x, ...)."""
        return np.concatenate([values, np.full_like(values[:1], fill)]).take(self._numbers, axis=0)

    def pool(self, values: Array, sigma: float) -> Array:
        """Gaussian-weighted sums, scaled so that pooled counts have the variance of counts."""
        return _pooled(self.image(values), sigma, self._places)

    def pool_until(self, values: Array, enough: Callable[[Array], Array]) -> Array:
        """Pool each pixel's values on the first scale at which they are `enough`."""
        pooled = latest = np.array(values, np.float32)
        wanting, image = np.arange(len(self)), self.image(pooled)
        for sigma in self.scales[1:]:
            wanting = wanting[~enough(latest)]
            if not len(wanting):
                break
            latest = pooled[wanting] = _pooled(image, sigma, self._places[wanting])
        return pooled

    def surroundings(self, values: Array, sigma: float) -> Array:
        """As `pool`, without the pixel itself."""
        own = _kernel(sigma).max() ** 2 * pooled_pixels(sigma)
        return np.maximum(self.pool(values, sigma) - own * values, 0)


def _pooled(image: Array, sigma: float, places: Array) -> Array:
    weights = _kernel(sigma) * np.float32(pooled_pixels(sigma) ** 0.5)
    smoothed = separable(image, weights, weights)
    return smoothed.reshape(-1, *image.shape[2:]).take(places, axis=0)


@cache
def _kernel(sigma: float) -> Array:
    """One-dimensional weights that add up to 1."""
    reach = int(_TRUNCATE * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def pooled_pixels(sigma: float) -> float:
    """The number of pixels whose plain mean is as precise as the smoothed value."""
    return float(np.sum(_kernel(sigma) ** 2) ** -2) if sigma else 1.0


def sample_field(products: Sequence[xr.Dataset], *, spatial: bool, seed: int) -> Field:
    """All of the `bands` products side by side or, past the cap, a seeded choice of their tiles."""
    masks = [each.observed.values for each in products]
    total = sum(int(mask.sum()) for mask in masks)
    if total <= SAMPLE_PIXELS:
        return _join([Field.of(each, spatial=spatial) for each in products])
    rng = np.random.default_rng(seed)
    return _join(
        [
            Field.of(each.isel(y=y, x=x), spatial=spatial)
            for each, mask in zip(products, masks, strict=True)
            for y, x in _chosen_tiles(each, mask, SAMPLE_PIXELS * mask.sum() / total, rng)
        ]
    )


def _chosen_tiles(
    bands: xr.Dataset, observed: Array, budget: float, rng: np.random.Generator
) -> list[Window]:
    """Half of the budget goes to the brightest tiles, which hold small knots; half to chance."""
    image = values_of(bands).sum("band").values
    tiles = [w for _, w in windows(observed.shape, (_SAMPLE_TILE,) * 2) if observed[w].any()]
    sizes = np.array([observed[tile].sum() for tile in tiles])
    by_peak = np.argsort([-image[tile][observed[tile]].sum() for tile in tiles], kind="stable")
    bright = int(np.searchsorted(np.cumsum(sizes[by_peak]), budget / 2)) + 1
    order = np.concatenate([by_peak[:bright], rng.permutation(by_peak[bright:])])
    count = max(1, int(np.searchsorted(np.cumsum(sizes[order]), budget)))
    return [tiles[i] for i in sorted(order[:count])]


def _join(fields: Sequence[Field]) -> Field:
    if len(fields) == 1:
        return fields[0]
    width = max(each.observed.shape[1] for each in fields)
    masks = [np.pad(f.observed, [(0, _GAP), (0, width - f.observed.shape[1])]) for f in fields]
    return Field(
        np.concatenate(masks),
        np.concatenate([each.values for each in fields]),
        np.concatenate([each.exposure for each in fields]),
        fields[0].spatial,
    )
