"""Spectra of sets of pixels, at full resolution, in one pass over the cube."""

from collections.abc import Sequence
from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import xarray as xr
from scipy import ndimage

from sift_dask.core.arrays import Array, Window, from_windows
from sift_dask.core.errors import InputError
from sift_dask.core.products import SpectralAxis, grid_of, values_of
from sift_dask.core.shapes import Region
from sift_dask.spectra.settings import ExtractionSettings


@dataclass(frozen=True)
class Background:
    """A user's background regions, and the file that they came from."""

    name: str
    regions: Sequence[Region]


def category_spectra(
    cube: xr.Dataset,
    segments: xr.Dataset,
    settings: ExtractionSettings,
    background: Background | None,
) -> xr.Dataset:
    """The lazy `spectra` product: each category's confident pixels, and their background."""
    label, count = _confident_label(cube, segments, settings), segments.sizes["category"]
    spectra = _extract(
        cube,
        label == np.arange(count)[:, None, None],
        _sky(cube, segments, label, background),
        "category",
    )
    is_sky = (np.arange(count) == segments.attrs["background_category"]) & (background is None)
    return (
        spectra.assign(is_background=("category", is_sky))
        .assign_coords(category=np.arange(count))
        .assign_attrs(min_responsibility=settings.min_responsibility)
    )


def region_spectra(
    cube: xr.Dataset,
    segments: xr.Dataset,
    settings: ExtractionSettings,
    background: Background | None,
    whole: Sequence[Region],
    divided: Sequence[Region],
) -> xr.Dataset:
    """The lazy `regions` product: the `whole` regions, then each category in each of the
    `divided`."""
    label, count = _confident_label(cube, segments, settings), segments.sizes["category"]
    members, names = [_masks(cube, whole)] if whole else [], [each.name for each in whole]
    if divided:
        parts = (
            _masks(cube, divided)[:, None] & (label == np.arange(count)[:, None, None])
        ).reshape(-1, *label.shape)
        present = np.flatnonzero(parts.any(axis=(1, 2)).compute())
        if not len(present) and not whole:
            raise InputError(
                "no pixel of --within reaches a responsibility of "
                f"{settings.min_responsibility:g}. "
                "Lower --min-responsibility, or give the file as --regions"
            )
        members.append(parts[present])
        names += [f"category {i % count} in {divided[i // count].name}" for i in present.tolist()]
    spectra = _extract(
        cube, da.concatenate(members), _sky(cube, segments, label, background), "region"
    )
    radius = [each.radius for each in whole] + [np.nan] * (len(names) - len(whole))
    return spectra.assign(is_background=("region", np.zeros(len(names), bool))).assign_coords(
        region=names, radius=("region", radius)
    )


def check_regions(cube: xr.Dataset, regions: Sequence[Region], name: str) -> None:
    """Refuse a file of which no region meets the data."""
    if not (_masks(cube, regions).any(axis=0) & (cube.exposure.data > 0)).any().compute():
        raise InputError(
            f"{name}: its regions hold no exposed pixel. Check their frame, and that they are "
            "wider than a pixel"
        )


def check_apart(
    cube: xr.Dataset, regions: Sequence[Region], name: str, background: Background
) -> None:
    """Refuse a background that lies mostly in one of the regions, whose lines it would take."""
    sky = _masks(cube, background.regions).any(axis=0) & (cube.exposure.data > 0)
    shares = ((_masks(cube, regions) & sky).sum(axis=(1, 2)) / sky.sum()).compute()
    if shares.max() > 0.5:
        raise InputError(
            f"{shares.max():.0%} of the background {background.name} lies in "
            f"{regions[shares.argmax()].name} of {name}. Draw them apart"
        )


def _confident_label(
    cube: xr.Dataset, segments: xr.Dataset, settings: ExtractionSettings
) -> da.Array:
    confident = segments.responsibility.fillna(-1).max("category") >= settings.min_responsibility
    return da.asarray(segments.label.where(confident, -1).data).rechunk(
        values_of(cube).data.chunks[1:]
    )


@dataclass(frozen=True)
class _Masks:
    regions: Sequence[Region]

    def __call__(self, window: Window) -> Array:
        return np.array([region.mask(window[1:]) for region in self.regions])


def _masks(cube: xr.Dataset, regions: Sequence[Region]) -> da.Array:
    values = values_of(cube).data
    return from_windows(
        _Masks(regions),
        (len(regions), *values.shape[1:]),
        (len(regions), *values.chunksize[1:]),
        bool,
    )


def _sky(
    cube: xr.Dataset, segments: xr.Dataset, label: da.Array, background: Background | None
) -> da.Array:
    """The pixels of the background. The rim of an estimated footprint is only partly exposed."""
    if background is not None:
        return _masks(cube, background.regions).any(axis=0)
    inner = cube.exposure.values > 0
    if cube.exposure.attrs["estimated"] and not inner.all():
        inner = ndimage.binary_erosion(inner, np.ones((3, 3)))
    return (
        (label == 0)
        & (segments.attrs["background_category"] == 0)
        & da.from_array(inner, label.chunks)
    )


def _extract(cube: xr.Dataset, members: da.Array, sky: da.Array, dim: str) -> xr.Dataset:
    """Only exposed pixels count, towards the spectra and their areas alike."""
    values, axis, grid = values_of(cube), SpectralAxis.of(cube), grid_of(cube)
    maps = da.stack(
        [da.ones_like(cube.exposure.data), cube.live_time.data, cube.exposure.data]
    ).rechunk((-1, *values.data.chunks[1:]))
    sets = da.concatenate([members, sky[None]]) & (maps[2] > 0)
    (totals,) = dask.compute(sum_pixels(maps, sets))
    (pixels, area_time, exposure), sky_time = totals[:-1].T, totals[-1, 1]
    summed, dims, at_least_one = (
        sum_pixels(values.data, sets),
        (dim, axis.name),
        np.maximum(pixels, 1),
    )
    usable = cube.usable.values if "usable" in cube else np.ones(len(axis.low), bool)
    spectra = xr.Dataset(
        {
            "pixels": (dim, pixels.astype(np.int64)),
            "area": (dim, pixels * grid.pixel**2, {"units": "arcsec2" if grid.header else "pixel"}),
            "exposure": (dim, exposure / at_least_one, cube.exposure.attrs),
            "live_time": (dim, area_time / at_least_one, cube.live_time.attrs),
            "good": (axis.name, usable),
        },
        axis.coords(),
        {"instrument": cube.attrs["instrument"]},
    )
    if values.name == "intensity":
        mean = (
            summed[:-1]
            / np.where(pixels > 0, pixels, np.nan)[:, None]
            * np.where(usable, 1, np.nan)
        )
        return spectra.assign(intensity=(dims, mean, {"units": values.units}))
    spectra["counts"] = (dims, summed[:-1].astype(np.int64))
    if not sky_time:
        return spectra
    return with_background(
        spectra,
        summed[-1].astype(np.int64),
        np.repeat(area_time[:, None] / sky_time, len(axis.low), axis=1),
    )


def with_background(spectra: xr.Dataset, counts: Array | da.Array, scale: Array) -> xr.Dataset:
    """`scale`, (spectrum, channel), takes the background's counts to those behind each spectrum."""
    dims = spectra.counts.dims
    return spectra.assign(
        background_counts=(dims[1], counts),
        background_scale=(dims, scale),
        background=(dims, counts * scale),
    )


def sum_pixels(cube: da.Array, members: da.Array) -> da.Array:
    """Sum (channel, y, x) over each mask of (set, y, x), to (set, channel). Blanks add nothing."""
    members = members.rechunk((-1, *cube.chunks[1:]))
    parts = da.blockwise(
        _sum_block,
        "scyx",
        cube,
        "cyx",
        members,
        "syx",
        adjust_chunks={"y": 1, "x": 1},
        meta=np.empty((0,) * 4),
    )
    return parts.sum(axis=(2, 3))


def _sum_block(block: Array, members: Array) -> Array:
    sums = np.zeros((len(members), len(block), 1, 1))
    flat, masks = block.reshape(len(block), -1), members.reshape(len(members), -1)
    present = np.flatnonzero(masks.any(axis=1))
    if not len(present):
        return sums
    if block.dtype.kind == "f":
        values = np.nan_to_num(flat.astype(np.float64), copy=False, posinf=0, neginf=0)
    elif most := int(flat.max()):
        # Single precision is exact for whole numbers up to 2^24.
        values = flat.astype(np.float32 if most * flat.shape[1] < 2**24 else np.float64)
    else:
        return sums
    sums[present, :, 0, 0] = masks[present].astype(values.dtype) @ values.T
    return sums
