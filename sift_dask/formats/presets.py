"""What the headers of well-known surveys leave unsaid."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from sift_dask.core.beam import ARCSEC
from sift_dask.core.brightness import Unit

_WISE_ZERO_POINTS = {1: 306.682, 2: 170.663, 3: 29.045, 4: 8.284}
_WISE_PIXEL = 1.375
# Atlas coadds were smoothed once more than single frames. W3 is its frame's beam times root 2.
_WISE_BEAMS = {1: 8.8, 2: 9.7, 3: 9.2, 4: 17.0}
_WISE_FRAME_BEAMS = {1: 6.1, 2: 6.4, 3: 6.5, 4: 12.0}
_HIGAL_BEAMS = {70: 10.7, 160: 13.9, 250: 23.9, 350: 31.3, 500: 43.8}
_HIGAL_PAPER_BEAMS = {70: 6.7}
_MSX_JANSKY = {
    8.28: ("A", 7.133e12),
    12.13: ("C", 2.863e13),
    14.65: ("D", 3.216e13),
    21.34: ("E", 2.476e13),
}
_MSX_BEAM = 20.0
_SMGPS_BEAM = 8.0


class Preset(NamedTuple):
    name: str
    beam: float | None = None
    """In arcsec, for a header that has none."""
    paper_beam: float | None = None
    """The one that Bufano et al. (2024) used, where it differs."""
    unit: Unit | None = None
    unit_note: str = ""


def find_preset(header: dict[str, Any]) -> Preset | None:
    """The data product that a header belongs to, if it is a known one."""
    text = {
        key: str(header.get(key, "")).strip().upper() for key in ("TELESCOP", "BUNIT", "CTYPE1")
    }
    wavelength = header.get("WAVELEN", header.get("WAVELENG"))
    if text["TELESCOP"] == "WISE" and header.get("BAND") in _WISE_BEAMS:
        return _wise(header, calibrated=text["BUNIT"] == "DN" and "MAGZP" in header)
    if text["TELESCOP"] == "MSX":
        return _msx(wavelength if text["BUNIT"].startswith("W/M") else None)
    if text["CTYPE1"] == "GLON-SIN" and text["TELESCOP"] == "MEERKAT":
        return Preset("SMGPS", _SMGPS_BEAM)
    herschel = text["TELESCOP"] == "" or "HERSCHEL" in text["TELESCOP"]
    if (
        herschel
        and (text["CTYPE1"], text["BUNIT"]) == ("GLON-TAN", "MJY/SR")
        and wavelength in _HIGAL_BEAMS
    ):
        return Preset(
            f"Hi-GAL {wavelength:g} um",
            _HIGAL_BEAMS[wavelength],
            _HIGAL_PAPER_BEAMS.get(wavelength),
        )
    return None


def is_sibling(path: Path, header: dict[str, Any]) -> bool:
    """Whether a file is one of WISE's maps of coverage or uncertainty, which look like its
    images."""
    if re.search(r"-w\d-(cov|unc|std|msk)-", path.name.lower()):
        return True
    kind = str(header.get("FILETYPE", "intensity")).lower()
    return str(header.get("TELESCOP", "")).strip().upper() == "WISE" and "intensity" not in kind


def _wise(header: dict[str, Any], *, calibrated: bool) -> Preset:
    band = header["BAND"]
    preset = Preset(f"WISE Atlas W{band}", _WISE_BEAMS[band], _WISE_FRAME_BEAMS[band])
    if not calibrated:
        return preset
    jansky = _WISE_ZERO_POINTS[band] * 10 ** (-0.4 * header["MAGZP"])
    unit = Unit("sr", jansky * 1e-6 / (_WISE_PIXEL * ARCSEC) ** 2)
    return preset._replace(
        unit=unit, unit_note=f"{jansky:.5g} Jy a DN, in a pixel of {_WISE_PIXEL} arcsec"
    )


def _msx(wavelength: Any) -> Preset:
    if isinstance(wavelength, int | float):
        microns = wavelength * 1e6 if wavelength < 1e-3 else wavelength
        for centre, (letter, jansky) in _MSX_JANSKY.items():
            if abs(microns / centre - 1) < 0.05:
                unit, note = Unit("sr", jansky * 1e-6), f"{jansky:.4g} Jy for 1 W/m2"
                return Preset(f"MSX {letter}", _MSX_BEAM, unit=unit, unit_note=note)
    return Preset("MSX", _MSX_BEAM)
