"""The base of all settings, and the value types that they share.

Nothing heavy is imported here, because `sift --help` reads every settings class.
"""

import math
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from sift_dask.core.errors import InputError

ARCSEC = {"mas": 1e-3, "arcsec": 1.0, '"': 1.0, "arcmin": 60.0, "'": 60.0, "deg": 3600.0}
KEV = {"eV": 1e-3, "keV": 1.0, "MeV": 1e3, "GeV": 1e6, "TeV": 1e9}
_HERTZ = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")

T = TypeVar("T")
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Fields declared here become Python keywords, flags and rows of the reference page."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, options: dict[str, Any]) -> Self:
        """Validate users' keywords, and raise one `InputError` for all that are wrong."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            raise InputError("; ".join(cls._explain(e) for e in error.errors())) from None

    def part(self, kind: type[S]) -> S:
        """The fields that belong to one stage."""
        return kind.model_construct(**{name: getattr(self, name) for name in kind.model_fields})

    @staticmethod
    def spell(name: str) -> str:
        """A field's name, as its user wrote it."""
        return flag(name)

    @classmethod
    def _explain(cls, error: Any) -> str:
        message = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return str(message)
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"there is no setting {name!r}" + (f"; try {close[0]!r}" if close else "")
        if error["type"] == "missing":
            return f"{cls.spell(name)} is required"
        return f"{cls.spell(name)} {error['input']}: {message[0].lower()}{message[1:]}"


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.replace("_", "-")


def unit_factor(unit: str, units: dict[str, float]) -> float | None:
    """Look a unit up in `ARCSEC` or `KEV`, in any letter case."""
    return {name.lower(): factor for name, factor in units.items()}.get(unit.strip().lower())


def _quantity(value: Any, units: dict[str, float], example: str, bare: str = "") -> float:
    match = _QUANTITY.fullmatch(str(value))
    factor = unit_factor(match[2] or bare, units) if match else None
    if match is None or factor is None or not math.isfinite(float(match[1])):
        raise ValueError(f"give a number with its unit, such as {example}")
    return float(match[1]) * factor


def _positive(value: float) -> float:
    if value <= 0:
        raise ValueError("it must be above zero")
    return value


def _angle(value: Any) -> float:
    return _positive(_quantity(value, ARCSEC, "3.936arcsec"))


def _energy(value: Any) -> float:
    return _quantity(value, KEV, "14.6eV")


def _energy_range(value: Any) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else value
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise ValueError("give LOW:HIGH in keV, such as 0.5:7")
    low, high = (_quantity(end, KEV, "0.5keV:7keV", bare="keV") for end in ends)
    if not 0 <= low < high:
        raise ValueError("the lower energy comes first, and neither is negative")
    return low, high


def several(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _beam(value: Any) -> tuple[float, float, float]:
    if hasattr(value, "major"):  # a radio_beam.Beam
        value = f"{value.major} x {value.minor} @ {value.pa}"
    sizes, _, angle = str(value).partition("@")
    parts = re.split(r"(?<=[\d\s\"'cng])x", sizes)
    unit = "".join(re.findall(r"[a-zA-Z\"']+$", parts[-1].strip()))
    example = "12arcsec or 10x5arcsec@30deg"
    major, minor = (_positive(_quantity(parts[i], ARCSEC, example, unit)) for i in (0, -1))
    if len(parts) > 2 or minor > major:
        raise ValueError(f"give the major axis first, as in {example}")
    return major, minor, _quantity(angle or "0", ARCSEC, example, "deg") / 3600


def by_name(value: Any) -> dict[str, list[Any]]:
    """From NAME=VALUE texts, or a mapping, to each name's values."""
    if isinstance(value, Mapping):
        lists = {
            name: each if isinstance(each, list | tuple) else [each] for name, each in value.items()
        }
        return {
            name: [str(v) if isinstance(v, Path) else v for v in each]
            for name, each in lists.items()
        }
    named: dict[str, list[Any]] = {}
    for text in several(value):
        name, equals, rest = str(text).partition("=")
        if not (name.strip() and equals and rest):
            raise ValueError("write it as NAME=VALUE, with the band's name first")
        named.setdefault(name.strip(), []).append(rest)
    return named


def _one_each(value: Any) -> dict[str, Any]:
    named = by_name(value)
    for name in (name for name, each in named.items() if len(each) != 1):
        raise ValueError(f"give {name} one value")
    return {name: each[0] for name, each in named.items()}


Angle = Annotated[float, BeforeValidator(_angle)]
"""Given with a unit, held in arcsec."""
Energy = Annotated[float, BeforeValidator(_energy)]
"""Given with a unit, held in keV."""
EnergyStep = Annotated[float, BeforeValidator(lambda value: _positive(_energy(value)))]
EnergyRange = Annotated[tuple[float, float], BeforeValidator(_energy_range)]
"""Given as LOW:HIGH or a pair, held in keV."""
Paths = Annotated[list[Path], BeforeValidator(several)]
Names = Annotated[list[str], BeforeValidator(several)]
Frequency = Annotated[float, BeforeValidator(lambda v: _positive(_quantity(v, _HERTZ, "1.4GHz")))]
BeamShape = Annotated[tuple[float, float, float], BeforeValidator(_beam)]
"""Major and minor FWHM in arcsec, and the position angle in degrees."""
Named = Annotated[dict[str, T], BeforeValidator(_one_each)]
"""One value for each of some bands."""
