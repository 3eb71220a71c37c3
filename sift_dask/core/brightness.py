"""Units of brightness, as surveys spell them."""

import re
from typing import Literal, NamedTuple

from sift_dask.core.beam import ARCSEC

ARBITRARY = "arbitrary"

_PREFIX = {
    "": 1.0,
    "M": 1e6,
    "k": 1e3,
    "K": 1e3,
    "m": 1e-3,
    "u": 1e-6,
    "µ": 1e-6,
    "μ": 1e-6,
    "n": 1e-9,
}
_STERADIANS = {
    "sr": 1.0,
    "ster": 1.0,
    "steradian": 1.0,
    "arcsec2": ARCSEC**2,
    "arcmin2": (60 * ARCSEC) ** 2,
    "deg2": (3600 * ARCSEC) ** 2,
}
_KELVIN = {
    "k": 1.0,
    "kelvin": 1.0,
    "k(tmb)": 1.0,
    "k(tb)": 1.0,
    "k_rj": 1.0,
    "mk": 1e-3,
    "uk": 1e-6,
}
_RAYLEIGH_JEANS = 2 * 1.380649e-23 / 299_792_458**2 * 1e20
"""MJy/sr for each kelvin and hertz squared."""


class Unit(NamedTuple):
    """A value times `factor` is in MJy per `per`, or in kelvin."""

    per: Literal["sr", "beam", "pixel", "kelvin", "arbitrary"]
    factor: float = 1.0


def parse_unit(text: str) -> Unit | None:
    """None for a unit that is no flux density over an area, and no temperature."""
    bare = re.sub(
        r"[\s*^.\[\]]", "", re.sub(r"[\s.*]+([A-Za-z]+)[\^*(]*-([12])\)?", r"/\1\2", text.strip())
    )
    if bare.lower() == ARBITRARY:
        return Unit("arbitrary")
    if bare.lower() in _KELVIN:
        return Unit("kelvin", _KELVIN[bare.lower()])
    match = re.fullmatch(r"(.?)((?i:jy|jansky|janskys|janskies))/(\w+?)1?", bare)
    if match is None or match[1] not in _PREFIX:
        return None
    prefix, area = match[1], match[3].lower()
    # Where letter case is lost, custom decides: mega per steradian, and milli per anything else.
    if prefix.lower() == "m" and (bare.isupper() or bare.islower()):
        prefix = "M" if _STERADIANS.get(area) == 1 else "m"
    megajansky = _PREFIX[prefix] * 1e-6
    if area in _STERADIANS:
        return Unit("sr", megajansky / _STERADIANS[area])
    if area in ("beam", "bm", "b"):
        return Unit("beam", megajansky)
    return Unit("pixel", megajansky) if area in ("pixel", "pix", "px") else None


def kelvin_to_megajansky(hertz: float) -> float:
    """MJy/sr for one kelvin of Rayleigh-Jeans brightness temperature."""
    return _RAYLEIGH_JEANS * hertz**2
