"""The beam of a FITS image, wherever its software put it."""

import re
from typing import Any

import numpy as np
from astropy.io import fits

from sift_dask.core.beam import Beam
from sift_dask.core.settings import ARCSEC, unit_factor

_NUMBER = r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)"
_HISTORY = (
    (re.compile(rf"BMAJ={_NUMBER}\s*BMIN={_NUMBER}\s*BPA={_NUMBER}"), 3600),
    (
        re.compile(
            rf"(?:restoration:|Beam =){_NUMBER} (?:by|x){_NUMBER} "
            rf"\(?arcsec\)?,? (?:at )?pa =?{_NUMBER}"
        ),
        1,
    ),
)
"""AIPS; then CASA and Miriad. With the arcsec in each one's unit."""


def read_beams(hdus: fits.HDUList, index: int, header: dict[str, Any]) -> list[Beam]:
    """One beam, one for each channel, or none."""
    if "BEAMS" in hdus and not hdus["BEAMS"].is_image:
        return _table_beams(hdus["BEAMS"])
    for major, minor, angle in (("BMAJ", "BMIN", "BPA"), ("CLEANBMJ", "CLEANBMN", "CLEANBPA")):
        if isinstance(header.get(major), int | float) and header[major] > 0:
            return [
                _beam(
                    3600 * header[major],
                    3600 * (header.get(minor) or header[major]),
                    header.get(angle, 0),
                )
            ]
    history = "".join(
        f"{line}\n" for each in {0, index} for line in hdus[each].header.get("HISTORY", ())
    )
    history = history.replace("\n>", "")
    found = [
        (m.start(), m, arcsec) for pattern, arcsec in _HISTORY for m in pattern.finditer(history)
    ]
    if not found:
        return []
    _, last, arcsec = max(found, key=lambda each: each[0])
    return (
        [_beam(arcsec * float(last[1]), arcsec * float(last[2]), float(last[3]))]
        if float(last[2]) > 0
        else []
    )


def _table_beams(table: fits.BinTableHDU) -> list[Beam]:
    rows, names = table.data, [name.upper() for name in table.columns.names]
    if "POL" in names:
        rows = rows[rows["POL"] == rows["POL"].min()]
    if "CHAN" in names:
        rows = rows[np.argsort(rows["CHAN"], kind="stable")]
    arcsec = unit_factor(table.columns["BMAJ"].unit or "arcsec", ARCSEC) or 1.0
    return [_beam(arcsec * row["BMAJ"], arcsec * row["BMIN"], row["BPA"]) for row in rows]


def _beam(major: float, minor: float, angle: float) -> Beam:
    beam = Beam(float(max(major, minor)), float(min(major, minor)), float(angle))
    return beam.turned(90 if minor > major else 0)
