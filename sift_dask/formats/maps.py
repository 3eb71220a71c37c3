"""Two-dimensional FITS images: grids to bin onto, and exposure maps."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError
from sift_dask.core.grid import Grid, read_wcs
from sift_dask.formats.fitsfile import FitsFile, Pixels, image_hdus, inherited_header


@dataclass(frozen=True)
class ExposureMap:
    name: Path
    grid: Grid
    values: Array
    units: str
    """`s`, `cm2 s`, or `cm2` for a map that was divided by the live time."""
    observation: str | None


def read_grid(file: FitsFile) -> Grid:
    """The sky grid of the first image or cube in a file."""
    with file.open() as hdus:
        index = _first_image(file, image_hdus(hdus, 2) + image_hdus(hdus, 3))
        return _grid(file, hdus[index])


def read_exposure(file: FitsFile) -> ExposureMap:
    """An exposure map as CIAO (cm2 s) or SAS (s, with no BUNIT) writes it."""
    with file.open() as hdus:
        index = _first_image(file, image_hdus(hdus, 2))
        header, grid = inherited_header(hdus, index), _grid(file, hdus[index])
        pixels = Pixels.of(file, hdus, index)
    values = pixels.read((slice(None),) * len(pixels.shape), np.float32).reshape(grid.shape)
    values[~(np.isfinite(values) & (values > 0))] = 0
    observation = str(header.get("OBS_ID", "")).strip() or None
    return ExposureMap(file.name, grid, values, _exposure_units(file, header), observation)


def header_wcs(file: FitsFile, header: fits.Header) -> WCS:
    """The whole WCS of an image's header."""
    try:
        return read_wcs(header)
    except (ValueError, KeyError, MemoryError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(
            f"{file.name}: its WCS cannot be read ({cause}). Mend the header"
        ) from None


def _first_image(file: FitsFile, found: list[int]) -> int:
    if not found:
        raise InputError(f"{file.name} holds no two-dimensional image. Give a FITS image")
    return found[0]


def _grid(file: FitsFile, hdu: Any) -> Grid:
    wcs = header_wcs(file, hdu.header)
    if not wcs.has_celestial:
        raise InputError(
            f"{file.name} has no sky coordinates (CTYPE1, CTYPE2). Give an image with a WCS"
        )
    x, y = sorted((wcs.wcs.lng, wcs.wcs.lat))
    return Grid.from_wcs(wcs.sub([x + 1, y + 1]), (hdu.shape[-1 - y], hdu.shape[-1 - x]))


def _exposure_units(file: FitsFile, header: dict[str, Any]) -> str:
    unit = str(header.get("BUNIT", "")).strip()
    bare = re.sub(r"(counts?|ct)\s*/\s*(photons?|ph)|[\s*^.()]", "", unit.lower())
    bare = re.sub(r"sec(onds?)?", "s", bare)
    known = {"": "s", "s": "s", "cm2s": "cm2 s", "scm2": "cm2 s", "cm2": "cm2"}
    if bare not in known:
        raise InputError(
            f"{file.name} is in {unit!r}, which is no exposure. Give a map in s, cm2 s or cm2"
        )
    return known[bare]
