"""What each X-ray instrument's event lists leave unsaid."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple


class EnergyColumn(NamedTuple):
    """keV = offset + gain x value. In a column of channels, that is the channel's lower edge."""

    name: str
    gain: float
    offset: float = 0.0


@dataclass(frozen=True)
class Mission:
    name: str
    pattern: str
    """Matched against "TELESCOP INSTRUME"."""
    energy: tuple[EnergyColumn, ...]
    """The first that the file has is used."""
    channel: float
    """The width of the usual spectral channel, in keV."""
    channels: int
    pixel: float
    """The default pixel, in arcsec."""
    first_edge: float = 0.0
    band: tuple[float, float] = (0.5, 7.0)
    """The default energy range of the bands, in keV."""
    overflow: bool = False
    """Whether the last channel also holds all higher energies."""


_EV = (EnergyColumn("PI", 1e-3),)

MISSIONS = (
    Mission(
        "Chandra ACIS",
        r"(CHANDRA|AXAF) ACIS",
        (EnergyColumn("PI", 0.0146, -0.0146), EnergyColumn("ENERGY", 1e-3)),
        channel=0.0146,
        channels=1024,
        pixel=3.936,
        overflow=True,
    ),
    Mission("XMM EPIC-MOS", r"XMM\S* EMOS", _EV, channel=0.005, channels=3001, pixel=4.0),
    Mission("XMM EPIC-pn", r"XMM\S* EPN", _EV, channel=0.005, channels=4096, pixel=4.0),
    Mission("XMM EPIC", r"XMM\S* (EPIC|$)", _EV, channel=0.005, channels=4096, pixel=4.0),
    Mission(
        "NuSTAR",
        r"NUSTAR",
        (EnergyColumn("PI", 0.04, 1.6),),
        channel=0.04,
        channels=4096,
        pixel=9.8,
        first_edge=1.6,
        band=(3.0, 30.0),
    ),
    Mission(
        "Swift XRT",
        r"SWIFT XRT",
        (EnergyColumn("PI", 0.01),),
        channel=0.01,
        channels=1024,
        pixel=7.1,
    ),
    Mission(
        "XRISM Resolve",
        r"XRISM RESOLVE",
        # The mission's eV = 0.5 PI + 0.5 is read as the centre of the channel.
        (EnergyColumn("PI", 0.0005, 0.00025),),
        channel=0.0005,
        channels=60000,
        pixel=30.0,
        first_edge=0.00025,
        band=(1.7, 10.0),
    ),
    Mission("eROSITA", r".*EROSITA", _EV, channel=0.01, channels=2048, pixel=9.6),
    Mission(
        "Athena X-IFU",
        r"\S* X-?IFU|ATHENA\S* $",
        (EnergyColumn("SIGNAL", 1.0),),
        channel=0.0006,
        channels=25000,
        pixel=5.45,
    ),
)


def find_mission(header: dict[str, Any]) -> Mission | None:
    """The mission that a header names, if it is a known one."""
    name = " ".join(str(header.get(key, "")).strip() for key in ("TELESCOP", "INSTRUME")).upper()
    return next((each for each in MISSIONS if re.match(each.pattern, name)), None)
