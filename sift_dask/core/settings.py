"""The base of all settings, and the value types that they share.

Nothing heavy is imported here, because `sift --help` reads every settings class.
"""

import math
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from sift_dask.core.errors import InputError

ARCSEC = {"mas": 1e-3, "arcsec": 1.0, '"': 1.0, "arcmin": 60.0, "'": 60.0, "deg": 3600.0}
KEV = {"eV": 1e-3, "keV": 1.0, "MeV": 1e3, "GeV": 1e6, "TeV": 1e9}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")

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

    @classmethod
    def _explain(cls, error: Any) -> str:
        message = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return str(message)
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"there is no setting {name!r}" + (f"; try {close[0]!r}" if close else "")
        return f"{flag(name)} {error['input']}: {message[0].lower()}{message[1:]}"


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


def _several(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


Angle = Annotated[float, BeforeValidator(_angle)]
"""Given with a unit, held in arcsec."""
Energy = Annotated[float, BeforeValidator(_energy)]
"""Given with a unit, held in keV."""
EnergyStep = Annotated[float, BeforeValidator(lambda value: _positive(_energy(value)))]
EnergyRange = Annotated[tuple[float, float], BeforeValidator(_energy_range)]
"""Given as LOW:HIGH or a pair, held in keV."""
Paths = Annotated[list[Path], BeforeValidator(_several)]
