"""Spectra of sets of pixels, at full resolution, in one pass over the cube."""

import dask.array as da
import numpy as np
import xarray as xr
from scipy import ndimage

from sift_dask.core.arrays import Array
from sift_dask.core.products import SpectralAxis, grid_of, values_of
from sift_dask.spectra.settings import ExtractionSettings


def category_spectra(
    cube: xr.Dataset, segments: xr.Dataset, settings: ExtractionSettings
) -> xr.Dataset:
    """The lazy `spectra` product: each category's confident pixels, and their background."""
    values, axis, grid = values_of(cube), SpectralAxis.of(cube), grid_of(cube)
    confident = segments.responsibility.fillna(-1).max("category") >= settings.min_responsibility
    label = segments.label.where(confident, -1).values
    count = segments.sizes["category"]
    members = da.from_array(label, values.data.chunks[1:]) == np.arange(count)[:, None, None]
    sky = (label == 0) & (segments.attrs["background_category"] == 0) & well_exposed(cube)
    summed = sum_pixels(values.data, da.concatenate([members, da.from_array(sky[None])]))
    summed, sky_counts = summed[:-1], summed[-1]

    def total(image: Array | None) -> Array:
        weights = None if image is None else image[label >= 0]
        return np.bincount(label[label >= 0], weights, count)

    pixels, area_time = total(None), total(cube.live_time.values)
    dims, at_least_one = ("category", axis.name), np.maximum(pixels, 1)
    spectra = xr.Dataset(
        {
            "pixels": ("category", pixels),
            "area": (
                "category",
                pixels * grid.pixel**2,
                {"units": "arcsec2" if grid.header else "pixel"},
            ),
            "exposure": (
                "category",
                total(cube.exposure.values) / at_least_one,
                cube.exposure.attrs,
            ),
        },
        {"category": np.arange(count), **axis.coords()},
        {"min_responsibility": settings.min_responsibility},
    )
    if values.name == "intensity":
        mean = summed / np.where(pixels > 0, pixels, np.nan)[:, None]
        return spectra.assign(intensity=(dims, mean, {"units": values.units}))
    spectra["counts"] = (dims, summed.astype(np.int64))
    if sky_time := cube.live_time.values[sky].sum(dtype=np.float64):
        spectra["background"] = (dims, sky_counts * (area_time / sky_time)[:, None])
    return spectra


def well_exposed(cube: xr.Dataset) -> Array:
    """The exposed pixels, less the rim of an estimated footprint, which is exposed only in part."""
    exposed = cube.exposure.values > 0
    if cube.exposure.attrs["estimated"] and not exposed.all():
        return np.asarray(ndimage.binary_erosion(exposed, np.ones((3, 3))))
    return np.asarray(exposed)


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
    if len(present):
        channels = np.flatnonzero(flat.any(axis=1))
        values = flat[channels].astype(np.float64)
        if block.dtype.kind == "f":
            np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        sums[present[:, None], channels, 0, 0] = masks[present].astype(np.float64) @ values.T
    return sums
