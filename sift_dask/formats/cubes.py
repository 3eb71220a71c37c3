"""Spectral cubes from FITS, Zarr and xarray, as lazy (channel, y, x) arrays."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import astropy.units as u
import dask.array as da
import numpy as np
import xarray as xr
from astropy.io import fits
from astropy.wcs import WCS

from sift_dask.core.arrays import Array, from_windows
from sift_dask.core.errors import InputError
from sift_dask.core.grid import Grid, read_wcs
from sift_dask.core.products import SpectralAxis, part_of_grid
from sift_dask.core.settings import KEV, unit_factor
from sift_dask.formats.fitsfile import FitsFile, Pixels, Planes, inherited_header
from sift_dask.formats.livetime import header_live_time
from sift_dask.formats.maps import celestial_grid, header_wcs
from sift_dask.formats.missions import find_mission

CUBE_CHUNKS = (256, 64, 64)
"""4 MB of counts: a pixel's spectrum and a channel's image both read little of a large cube."""
_READ_CHUNKS = (256, 64, 448)
"""A row of those. One alone would take a few bytes from every page of the file."""
_KEPT_CARDS = ("BMAJ", "BMIN", "BPA", "RESTFRQ", "SPECSYS")


@dataclass(frozen=True)
class Cube:
    name: Path
    data: da.Array
    units: str
    axis: SpectralAxis
    grid: Grid
    live_time: float | None
    attrs: dict[str, Any]
    exposure: xr.Dataset | None = None
    """The cube's own `exposure` and `live_time`, where it has them."""


def describe_fits_cube(file: FitsFile, hdus: fits.HDUList, index: int) -> Cube:
    """The cube at `index`, with a spectral WCS or a table of bands."""
    header, pixels = inherited_header(hdus, index), Pixels.of(file, hdus, index)
    wcs = header_wcs(file, hdus[index].header)
    grid, (x, y) = celestial_grid(file, wcs, pixels.shape)
    spectral = next(i for i, size in enumerate(pixels.shape[::-1]) if size > 1 and i not in (x, y))
    axis, planes = (
        spectral_axis(file, hdus, index, wcs, spectral),
        Planes.of(pixels, spectral, y, x),
    )
    mission = find_mission(header)
    attrs: dict[str, Any] = {
        "object": str(header.get("OBJECT", "")).strip(),
        "instrument": mission.name if mission else str(header.get("INSTRUME", "")).strip(),
        "cards": {key: header[key] for key in _KEPT_CARDS if key in header},
    }
    return _rising(
        Cube(
            name=file.name,
            data=from_windows(planes.read, planes.shape, _READ_CHUNKS, planes.exact_type),
            units=str(header.get("BUNIT", "")).strip(),
            axis=axis,
            grid=grid,
            live_time=header_live_time(header),
            attrs=attrs | ({"band": mission.band} if mission else {}),
            exposure=_exposure_extensions(hdus, grid),
        )
    )


def spectral_axis(
    file: FitsFile, hdus: fits.HDUList, index: int, wcs: WCS, axis: int
) -> SpectralAxis:
    """The channels along a FITS axis, in the file's order."""
    header, size = inherited_header(hdus, index), hdus[index].shape[-1 - axis]
    found = _table_axis(file, hdus, index, header) or _wcs_axis(file, wcs, header, axis, size)
    if len(found.low) != size:
        raise InputError(
            f"{file.name} has {size} planes but {len(found.low)} rows in its table of bands. "
            "Write the cube again"
        )
    return found


def describe_xarray_cube(name: Path, source: xr.Dataset | xr.DataArray) -> Cube:
    """A cube with a spectral coordinate, and its celestial header in the attribute `wcs`."""
    array = source if isinstance(source, xr.DataArray) else _only_cube(name, source)
    if array.ndim != 3 or array.dtype.kind not in "iuf":
        raise InputError(f"{name} is no cube of numbers: its dimensions are {array.dims}")
    spectral, y, x = _dimensions(array)
    array = array.transpose(spectral, y, x)
    attrs = {**source.attrs, **array.attrs}
    maps = [key for key in ("exposure", "live_time") if key in getattr(source, "data_vars", ())]
    own = None
    if isinstance(source, xr.Dataset) and "exposure" in maps and source.exposure.ndim == 2:
        own = source[maps].transpose(y, x)
    grid = _attribute_grid(name, attrs.get("wcs"), (array.sizes[y], array.sizes[x]))
    return _rising(
        Cube(
            name=name,
            data=array.chunk(dict(zip(array.dims, CUBE_CHUNKS, strict=True))).data,
            units=str(array.attrs.get("units", "")),
            axis=_coordinate_axis(name, array, spectral),
            grid=part_of_grid(grid, array) if "provenance" in attrs else grid,
            live_time=header_live_time({str(key).upper(): v for key, v in attrs.items()}),
            attrs={
                key: attrs[key] for key in ("object", "instrument", "band", "cards") if key in attrs
            },
            exposure=own,
        )
    )


def _exposure_extensions(hdus: fits.HDUList, grid: Grid) -> xr.Dataset | None:
    """The maps that `sift export` writes beside a cube."""
    maps = {
        hdu.name.lower(): (
            ("y", "x"),
            hdu.data,
            {"units": hdu.header.get("BUNIT", "1"), "estimated": hdu.header.get("ESTIMATE")},
        )
        for hdu in hdus
        if hdu.name in ("EXPOSURE", "LIVE_TIME") and hdu.is_image and hdu.shape == grid.shape
    }
    return xr.Dataset(maps) if len(maps) == 2 else None


def _rising(cube: Cube) -> Cube:
    axis = cube.axis
    axis = axis._replace(low=np.minimum(axis.low, axis.high), high=np.maximum(axis.low, axis.high))
    if axis.low[0] > axis.low[-1]:
        axis = axis._replace(low=axis.low[::-1], high=axis.high[::-1])
        cube = replace(cube, data=cube.data[::-1].rechunk(cube.data.chunksize))
    if not np.all(np.diff(axis.centre) > 0):
        raise InputError(f"{cube.name}: its channels are not in order. Sort the spectral axis")
    return replace(cube, axis=axis)


def _in_kev(name: Path, low: Array, high: Array, unit: str) -> SpectralAxis:
    factor = unit_factor(unit, KEV | {"J": u.J.to(u.keV), "erg": u.erg.to(u.keV)})
    if factor is None:
        raise InputError(f"{name}: its energies are in {unit!r}. Give their unit as eV or keV")
    return SpectralAxis(np.asarray(low, float) * factor, np.asarray(high, float) * factor)


def _table_axis(
    file: FitsFile, hdus: fits.HDUList, index: int, header: dict[str, Any]
) -> SpectralAxis | None:
    names = [header.get("BANDSHDU"), f"{hdus[index].name}_BANDS", "EBOUNDS"]
    for table in (hdus[name] for name in names if name and name in hdus):
        columns = {column.name.upper(): column for column in table.columns}
        for low, high in (("E_MIN", "E_MAX"), ("ENERGY_MIN", "ENERGY_MAX")):
            if low in columns and high in columns:
                unit = columns[low].unit or "keV"
                return _in_kev(file.name, table.data[low], table.data[high], unit)
    return None


def _wcs_axis(
    file: FitsFile, wcs: WCS, header: dict[str, Any], axis: int, size: int
) -> SpectralAxis:
    kind = str(wcs.wcs.ctype[axis]).upper() if axis < wcs.naxis else ""
    if kind in ("", "STOKES", "TIME", "SPECLNMF"):
        raise InputError(
            f"{file.name}: axis {axis + 1} ({kind or 'unnamed'}) is not spectral. Give a cube with "
            f"CTYPE{axis + 1} and CUNIT{axis + 1}, or with a table of bands"
        )
    edges = wcs.sub([axis + 1]).wcs_pix2world(np.arange(size + 1) - 0.5, 0)[0]
    unit = str(wcs.wcs.cunit[axis])
    mission = find_mission(header)
    gains = {each.name: each for each in mission.energy} if mission else {}
    if kind in gains and unit_factor(unit, KEV) is None:
        # CIAO bins a column into an axis of that name. A channel's number is its centre.
        edges = gains[kind].offset + gains[kind].gain * (edges + (0.5 if kind == "PI" else 0))
        kind, unit = "ENER", "keV"
    if kind.startswith("ENER"):
        stated = str(header.get(f"CUNIT{axis + 1}", "")).strip()
        unit = unit if stated or unit == "keV" else ""
        return _in_kev(file.name, edges[:-1], edges[1:], unit)
    return SpectralAxis(edges[:-1], edges[1:], unit or "1", kind[:4])


def _only_cube(name: Path, dataset: xr.Dataset) -> xr.DataArray:
    cubes = [key for key, variable in dataset.data_vars.items() if variable.ndim == 3]
    named = [key for key in ("counts", "intensity") if key in cubes]
    if not named and len(cubes) != 1:
        raise InputError(
            f"{name} holds {len(cubes)} three-dimensional variables. "
            "It needs exactly one, or one named counts or intensity"
        )
    return dataset[(named or cubes)[0]]


def _dimensions(array: xr.DataArray) -> tuple[str, str, str]:
    """The spectral, y and x dimensions: by name where the names tell, else by position."""
    dims = [str(dim) for dim in array.dims]
    by_name = {dim.lower(): dim for dim in dims}
    for y, x in (("y", "x"), ("dec", "ra"), ("lat", "lon"), ("glat", "glon")):
        if y in by_name and x in by_name:
            y, x = by_name[y], by_name[x]
            return next(dim for dim in dims if dim not in (x, y)), y, x
    spectral = by_name.get("energy", dims[0])
    y, x = (dim for dim in dims if dim != spectral)
    return spectral, y, x


def _coordinate_axis(name: Path, array: xr.DataArray, dim: str) -> SpectralAxis:
    centre = np.asarray(array[dim].values, float)
    if len(centre) < 2:
        raise InputError(f"{name} has one channel, so no spectra. Give a cube with several")
    low, high = (array.coords.get(f"{dim}_{end}", array[dim]).values for end in ("lo", "hi"))
    # xarray's coarsen averages the edges too, which leaves every channel too narrow.
    if np.all(np.abs(high - low)[1:] + np.abs(high - low)[:-1] < 1.2 * np.abs(np.diff(centre))):
        middles = (centre[1:] + centre[:-1]) / 2
        edges = np.r_[2 * centre[0] - middles[0], middles, 2 * centre[-1] - middles[-1]]
        low, high = edges[:-1], edges[1:]
    attrs = array[dim].attrs
    unit = str(attrs.get("units", ""))
    if dim in array.coords and (dim.lower() == "energy" or unit_factor(unit, KEV)):
        return _in_kev(name, low, high, unit or "keV")
    return SpectralAxis(low, high, unit or "1", attrs.get("kind", "CHANNEL"))


def _attribute_grid(name: Path, header: Any, shape: tuple[int, int]) -> Grid:
    if header is None or (isinstance(header, str) and not header):
        return Grid("", shape)
    if isinstance(header, str):
        header = fits.Header.fromstring(header, sep="\n" if "\n" in header else "")
    wcs = header if isinstance(header, WCS) else read_wcs(header)
    if not wcs.has_celestial:
        raise InputError(f"{name}: its attribute wcs is no celestial FITS header. Mend or drop it")
    return Grid.from_wcs(wcs.celestial, shape)
