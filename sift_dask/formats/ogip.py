"""Read OGIP spectra and responses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from scipy import sparse

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError
from sift_dask.core.products import SpectralAxis
from sift_dask.core.response import Response
from sift_dask.core.settings import KEV, unit_factor
from sift_dask.formats.fitsfile import FitsFile, inherited_header

_TELESCOPES = ("CHANDRA", "XMM", "SWIFT", "NUSTAR", "SUZAKU", "XRISM", "NICER", "ROSAT", "ASCA")
_BAD_QUALITY = (1, 5)
"""The value 2 only says that grouping left a channel over, and channels are fitted ungrouped."""


@dataclass(frozen=True)
class Spectrum:
    name: Path
    counts: Array
    good: Array
    exposure: float
    backscal: Array
    areascal: Array
    links: dict[str, Path]
    """Those of BACKFILE, RESPFILE and ANCRFILE that it names."""
    header: dict[str, Any]


def read_spectrum(file: FitsFile) -> Spectrum:
    """A type I PHA file of total counts."""
    with file.open() as hdus:
        index = _table(file, hdus, ("SPECTRUM",), "CHANNEL", "an OGIP spectrum")
        header, rows = inherited_header(hdus, index), hdus[index].data
        names = [name.upper() for name in rows.names]

        def either(name: str, default: float) -> Array:
            value = rows[name] if name in names else header.get(name, default)
            return np.broadcast_to(np.asarray(value, float), len(rows))

        if rows["CHANNEL"].ndim > 1:
            raise InputError(
                f"{file.name} holds several spectra (type II). Split it, one to a file"
            )
        exposure = header.get("EXPOSURE")
        if not isinstance(exposure, int | float) or exposure <= 0:
            raise InputError(f"{file.name} has no EXPOSURE. Add it, in seconds")
        counts = (
            either("COUNTS", np.nan) if "COUNTS" in names else either("RATE", np.nan) * exposure
        )
        whole = (
            np.all(np.abs(counts - np.round(counts)) < 1e-3 + 1e-6 * counts) and counts.min() >= 0
        )
        if not whole or str(header.get("HDUCLAS2", "")).strip().upper() == "NET":
            raise InputError(
                f"{file.name} does not hold whole counts. Give the total spectrum, with no "
                "background subtracted"
            )
        if np.any(np.diff(rows["CHANNEL"]) != 1):
            raise InputError(
                f"{file.name}: its channels skip or are out of order. Give the whole spectrum"
            )
        linked = {
            key: str(header.get(key, "")).strip() for key in ("BACKFILE", "RESPFILE", "ANCRFILE")
        }
        links = {
            key: file.name.parent / name
            for key, name in linked.items()
            if name.lower() not in ("", "none") and name[0] != "%"
        }
        good = ~np.isin(either("QUALITY", 0), _BAD_QUALITY)
        return Spectrum(
            file.name,
            np.round(counts).astype(np.int64),
            good,
            float(exposure),
            either("BACKSCAL", 1),
            either("AREASCAL", 1),
            links,
            header,
        )


def read_response(rmf: FitsFile, arf: FitsFile | None) -> Response:
    """Without an ARF, the matrix must hold the effective area itself."""
    with rmf.open() as hdus:
        table = hdus[_table(rmf, hdus, ("MATRIX", "SPECRESP MATRIX"), "MATRIX", "an RMF")]
        channels = _bounds(
            hdus[_table(rmf, hdus, ("EBOUNDS",), "E_MIN", "an RMF")], "E_MIN", "E_MAX"
        )
        photons, matrix = (
            _bounds(table, "ENERG_LO", "ENERG_HI"),
            _matrix(rmf, table, len(channels.low)),
        )
    has_area = matrix.sum(axis=1).max() > 1.5
    if arf is None and not has_area:
        raise InputError(f"{rmf.name} holds no effective area. Give its ARF with --arf")
    if arf is None:
        return Response(rmf.name.name, photons, np.ones(len(photons.low)), matrix, channels)
    with arf.open() as hdus:
        table = hdus[_table(arf, hdus, ("SPECRESP",), "SPECRESP", "an ARF")]
        grid, area = _bounds(table, "ENERG_LO", "ENERG_HI"), np.array(table.data["SPECRESP"], float)
    if not grid.matches(photons):
        raise InputError(
            f"{arf.name} and {rmf.name} have different energy grids. Give a pair that was made "
            "together"
        )
    if has_area and area.max() > 1.5:
        raise InputError(
            f"{rmf.name} holds the effective area already, which {arf.name} would count twice. "
            "Drop --arf"
        )
    return Response(
        f"{rmf.name.name} with {arf.name.name}", photons, np.nan_to_num(area), matrix, channels
    )


def check_telescope(file: FitsFile, spectrum: Spectrum) -> None:
    """Missions can have as many channels as one another, at other energies."""
    with file.open() as hdus:
        named = [_telescope(inherited_header(hdus, i)) for i in range(len(hdus))]
    theirs, own = next(filter(None, named[::-1]), ""), _telescope(spectrum.header)
    if own and theirs and own != theirs:
        raise InputError(
            f"{file.name} is for {theirs}, and {spectrum.name} is from {own}. Give the spectrum's "
            "own file, or mend TELESCOP"
        )


def _telescope(header: dict[str, Any]) -> str:
    """The mission, if it is one that is known by name: others are spelled in many ways."""
    name = str(header.get("TELESCOP", "")).upper().replace("AXAF", "CHANDRA")
    return next((each for each in _TELESCOPES if each in name), "")


def _table(
    file: FitsFile, hdus: fits.HDUList, names: tuple[str, ...], column: str, kind: str
) -> int:
    """The table of that name or, failing that, the first with that column."""
    tables = [
        i
        for i, hdu in enumerate(hdus)
        if not hdu.is_image and column in (n.upper() for n in hdu.columns.names)
    ]
    named = [i for i in tables if hdus[i].name in names]
    if column == "MATRIX" and len(named) > 1:
        raise InputError(
            f"{file.name} holds {len(named)} matrices. Add them into one, with the mission's "
            "software"
        )
    if not named and (not tables or column == "CHANNEL"):
        raise InputError(
            f"{file.name} is not {kind}: it has no table {names[0]} with a column {column}. Check "
            "the file"
        )
    return (named or tables)[0]


def _bounds(table: fits.BinTableHDU, low: str, high: str) -> SpectralAxis:
    kev = unit_factor(table.columns[low].unit or "keV", KEV) or 1.0
    return SpectralAxis(
        kev * np.array(table.data[low], float), kev * np.array(table.data[high], float)
    )


def _matrix(file: FitsFile, table: fits.BinTableHDU, channels: int) -> sparse.csr_array:
    number = [name.upper() for name in table.columns.names].index("F_CHAN") + 1
    first = table.header.get(f"TLMIN{number}", 1)
    rows = [table.data[name] for name in ("N_GRP", "F_CHAN", "N_CHAN", "MATRIX")]
    starts, lengths, values, sizes = [], [], [], [0]
    for groups, start, length, row in zip(*rows, strict=True):
        starts.append(np.atleast_1d(start)[:groups])
        lengths.append(np.atleast_1d(length)[:groups])
        sizes.append(int(lengths[-1].sum()))
        values.append(np.atleast_1d(row)[: sizes[-1]])
    start, length = np.concatenate(starts).astype(int) - first, np.concatenate(lengths).astype(int)
    columns = np.repeat(start - (np.cumsum(length) - length), length) + np.arange(length.sum())
    data = np.concatenate(values).astype(float)
    if len(data) != len(columns) or (
        len(columns) and not 0 <= columns.min() <= columns.max() < channels
    ):
        raise InputError(
            f"{file.name}: its matrix runs outside its {channels} channels. Check TLMIN{number}, "
            "the first channel's number"
        )
    matrix = sparse.csr_array((data, columns, np.cumsum(sizes)), (len(sizes) - 1, channels))
    matrix.eliminate_zeros()
    return matrix
