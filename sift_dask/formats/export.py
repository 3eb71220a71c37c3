"""Write variables as FITS images and as tables."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import astropy.units as u
import numpy as np
import xarray as xr
from astropy.io import fits
from astropy.table import Column, Table

from sift_dask.core.arrays import Array, windows
from sift_dask.core.products import SPECTRAL_DIMS, SpectralAxis

_BLOCK = 2880
_SLAB_BYTES = 128 * 2**20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_images(dataset: xr.Dataset, names: Sequence[str], path: Path) -> None:
    """One HDU a variable, the first as the primary, streamed a few chunks at a time.

    astropy writes zeros for a Dask array under `distributed`, so it only makes the headers.
    """
    spectral = [name for name in names if set(SPECTRAL_DIMS) & set(dataset[name].coords)]
    with path.open("wb") as file:
        for index, name in enumerate(names):
            variable = dataset[name]
            dtype = np.dtype("u1" if variable.dtype == bool else variable.dtype).newbyteorder(">")
            header = _image_header(dataset, name, dtype, primary=index == 0)
            file.write(header.tostring().encode("ascii"))
            start = file.tell()
            for offset, run in _runs(variable, dtype):
                file.seek(start + offset * dtype.itemsize)
                file.write(run.data)
            size = variable.size * dtype.itemsize
            file.seek(start + size)
            file.write(bytes(-size % _BLOCK))
    if spectral:
        with fits.open(path, mode="append") as hdus:
            hdus.append(_band_table(SpectralAxis.of(dataset)))


def write_table(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """One row for each combination of the dimensions, as `csv`, `ecsv` or `fits`."""
    widest = max(dataset.data_vars.values(), key=lambda variable: variable.ndim)
    frame = dataset.to_dataframe(
        dim_order=list(dict.fromkeys([*widest.dims, *dataset.dims]))
    ).reset_index()
    table = Table()
    for name in frame.columns:
        values = frame[name].to_numpy()
        if values.dtype.kind in "OUT":
            values = np.array([_as_text(str(each), kind) for each in values])
        attrs = dataset[name].attrs
        table[name] = Column(
            values, unit=_unit(attrs.get("units")), description=attrs.get("long_name")
        )
    table.write(path, format=kind if kind == "fits" else f"ascii.{kind}", overwrite=True)


def header_text(text: str) -> str:
    """FITS holds printable ASCII only."""
    return text.encode("unicode_escape").decode("ascii")


def _as_text(text: str, kind: str) -> str:
    if kind == "fits":
        return header_text(text)
    return "'" + text if kind == "csv" and text.startswith(_FORMULA_STARTS) else text


def _unit(text: str | None) -> u.UnitBase | None:
    unit = u.Unit(text or "", parse_strict="silent")
    return None if text in ("1", "nat") or isinstance(unit, u.UnrecognizedUnit) else unit


def _runs(variable: xr.DataArray, dtype: np.dtype[np.generic]) -> Iterator[tuple[int, Array]]:
    """Stretches that are contiguous in the file, with their offsets. Each chunk is read once."""
    slab = [*variable.chunk().data.chunksize[:-1], variable.shape[-1]]
    slab[-2] *= max(1, _SLAB_BYTES // (math.prod(slab) * dtype.itemsize))
    for _, window in windows(variable.shape, slab):
        values = np.ascontiguousarray(variable[window].values, dtype)
        corner = np.array([part.start for part in window])
        for plane in np.ndindex(values.shape[:-2]):
            yield (
                int(np.ravel_multi_index(corner + np.array([*plane, 0, 0]), variable.shape)),
                values[plane],
            )


def _image_header(
    dataset: xr.Dataset, name: str, dtype: np.dtype[np.generic], *, primary: bool
) -> fits.Header:
    variable = dataset[name]
    stub = np.zeros((1,) * variable.ndim, dtype)
    header = (fits.PrimaryHDU(stub) if primary else fits.ImageHDU(stub)).header
    for axis, size in enumerate(variable.shape[::-1], 1):
        header[f"NAXIS{axis}"] = size
    header["EXTNAME"] = name.upper()
    sky = fits.Header.fromstring(dataset.attrs["wcs"])
    header.extend(card for card in sky.cards if card.keyword != "WCSAXES")
    if variable.ndim == 3:
        header.update(_third_axis(dataset, variable))
    if variable.attrs["units"] != "1":
        header["BUNIT"] = header_text(variable.attrs["units"])
    if dataset.attrs.get("object"):
        header["OBJECT"] = header_text(dataset.attrs["object"])[:60]
    times = [each["live_time"] for each in dataset.attrs.get("observations", [])]
    if times and all(times):
        header["EXPOSURE"] = (sum(times), "[s] live time, summed over the inputs")
    header["CREATOR"] = f"sift_dask {dataset.attrs['provenance']['release']}"
    return header


def _third_axis(dataset: xr.Dataset, variable: xr.DataArray) -> dict[str, str | float]:
    counted = {"CTYPE3": str(variable.dims[0]).upper(), "CRPIX3": 1.0, "CRVAL3": 0.0, "CDELT3": 1.0}
    cards: dict[str, str | float] = dict(counted)  # type: ignore[arg-type]
    if set(SPECTRAL_DIMS) & set(variable.coords):
        axis = SpectralAxis.of(dataset)
        step = (axis.high[-1] - axis.low[0]) / len(axis.low)
        cards["BANDSHDU"] = "BANDS"
        if np.allclose(axis.high - axis.low, step, rtol=1e-6, atol=0):
            cards |= {"CTYPE3": axis.kind, "CRVAL3": float(axis.centre[0]), "CDELT3": float(step)}
            cards |= {} if axis.units == "1" else {"CUNIT3": axis.units}
    if "CD1_1" in dataset.attrs["wcs"]:
        cards["CD3_3"] = cards["CDELT3"]
    return cards


def _band_table(axis: SpectralAxis) -> fits.BinTableHDU:
    prefix, unit = (
        "E" if axis.name == "energy" else "AXIS",
        None if axis.units == "1" else axis.units,
    )
    columns = [
        fits.Column("CHANNEL", "J", array=np.arange(len(axis.low))),
        fits.Column(f"{prefix}_MIN", "D", unit, array=axis.low),
        fits.Column(f"{prefix}_MAX", "D", unit, array=axis.high),
    ]
    return fits.BinTableHDU.from_columns(columns, name="BANDS")
