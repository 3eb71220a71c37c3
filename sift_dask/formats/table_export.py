"""Write variables as a table."""

from pathlib import Path

import astropy.units as u
import numpy as np
import xarray as xr
from astropy.table import Column, Table

from sift_dask.formats.fitsfile import header_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "<": "$<$",
        ">": "$>$",
    }
)


def write_table(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """One row for each combination of the dimensions, as `csv`, `ecsv`, `latex` or `fits`."""
    widest = max(dataset.data_vars.values(), key=lambda variable: variable.ndim)
    frame = dataset.to_dataframe(
        dim_order=list(dict.fromkeys([*widest.dims, *dataset.dims]))
    ).reset_index()
    table = Table()
    first = [name for name in (*dataset.dims, "ra", "dec") if name in frame.columns]
    written = [name for name in dataset.attrs.get("variables", []) if name in frame.columns]
    for name in dict.fromkeys([*first, *dataset.data_vars, *written, *frame.columns]):
        values = frame[name].to_numpy()
        if values.dtype.kind in "OUT":
            values = np.array([_as_text(str(each), kind) for each in values])
        attrs = dataset[name].attrs
        table[name] = Column(
            values, unit=_unit(attrs.get("units")), description=attrs.get("long_name")
        )
    if kind == "latex":
        for column in table.itercols():
            column.format = _latex_number if column.dtype.kind == "f" else None
        table.rename_columns(table.colnames, [name.translate(_LATEX) for name in table.colnames])
    table.write(path, format=kind if kind == "fits" else f"ascii.{kind}", overwrite=True)


def _latex_number(value: float) -> str:
    if not np.isfinite(value):
        return "--"
    digits, _, exponent = f"{value:.5g}".partition("e")
    power = rf"\times10^{{{int(exponent)}}}" if exponent else ""
    return f"${digits}{power}$"


def _as_text(text: str, kind: str) -> str:
    if kind in ("fits", "latex"):
        return header_text(text) if kind == "fits" else text.translate(_LATEX)
    return "'" + text if kind == "csv" and text.startswith(_FORMULA_STARTS) else text


def _unit(text: str | None) -> u.UnitBase | None:
    unit = u.Unit(text or "", parse_strict="silent")
    return None if text in ("1", "nat") or isinstance(unit, u.UnrecognizedUnit) else unit
