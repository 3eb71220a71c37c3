"""Two-dimensional FITS images: grids to bin onto, and exposure maps."""

import re
from collections.abc import Sequence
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
    """The sky grid of the first image or cube in a file, or of a header saved as text."""
    if file.name.suffix.lower() in (".hdr", ".head", ".txt"):
        text = file.path.read_text()
        header = fits.Header.fromstring(text, sep="\n" if "\n" in text.strip() else "")
        if not (header.get("NAXIS1") and header.get("NAXIS2")):
            raise InputError(f"{file.name} gives no size. Add NAXIS1 and NAXIS2")
        return celestial_grid(file, header_wcs(file, header), (header["NAXIS2"], header["NAXIS1"]))[
            0
        ]
    with file.open(whole=False) as hdus:
        return _grid(file, hdus[_first_image(file, image_hdus(hdus, 2) + image_hdus(hdus, 3))])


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


def celestial_grid(file: FitsFile, wcs: WCS, shape: Sequence[int]) -> tuple[Grid, tuple[int, int]]:
    """The grid of an array, and which FITS axes, counted from 0, are its x and y."""
    if not wcs.has_celestial or max(wcs.wcs.lng, wcs.wcs.lat) >= len(shape):
        raise InputError(
            f"{file.name} has no sky coordinates (CTYPE1, CTYPE2). Give a file with a WCS"
        )
    x, y = sorted((wcs.wcs.lng, wcs.wcs.lat))
    sky = wcs if wcs.naxis == 2 else wcs.sub([x + 1, y + 1])
    if sky.wcs.lngtyp not in ("RA", "GLON"):
        raise InputError(
            f"{file.name} is in {sky.wcs.lngtyp} coordinates. Give equatorial or Galactic ones"
        )
    return Grid.from_wcs(sky, (shape[-1 - y], shape[-1 - x])), (x, y)


def _grid(file: FitsFile, hdu: Any) -> Grid:
    return celestial_grid(file, header_wcs(file, hdu.header), hdu.shape)[0]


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
