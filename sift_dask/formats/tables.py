"""Tables as people download or type them, read to plain columns."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError
from sift_dask.core.quiet import ignoring

_SEPARATORS = ("\t", ";", ",", "|", " ")
_HEADER_LINES = 2000
_SIGNATURES = {
    b"SIMPLE  =": "fits",
    b"\x1f\x8b": "fits",
    b"# %ECSV": "ascii.ecsv",
    b"<?xml": "votable",
    b"<VOTABLE": "votable",
    b"PAR1": "parquet",
}
_UNIT_WORDS = re.compile(
    r'"?(deg(rees?)?|rad|h|hours?|hms|dms|[hd]+:m+(:s+)?(\.s*)?|)"?', re.IGNORECASE
)
_MINUS = str.maketrans(dict.fromkeys("\u2212\u2013\u2014", "-") | {"\u00a0": " "})


class TableColumn(NamedTuple):
    name: str
    unit: str
    values: Array
    """Numbers with NaN for blanks, or text."""


class Rows(NamedTuple):
    columns: list[TableColumn]
    places: Sequence[str]
    """For each row, where a user finds it: "line 12"."""
    commented: int = 0
    """Lines that would be rows, but start with #."""


def read_table(path: Path, header_of: Callable[[list[str]], Sequence[int] | None]) -> Rows | None:
    """Read a table. None if it is text and no line is its header.

    `header_of` says whether some names are the header, by giving the places of the columns that
    must hold values.
    """
    with path.open("rb") as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Check the file")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet or an archive. Save the table as CSV (UTF-8)")
    kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)
    if kind is not None:
        return _read_typed(path, kind)
    lines = read_text(path).split("\n")
    found = list(_headers(lines, header_of))
    if not found:
        return None
    # Comments can mention the columns. A header that is itself a comment is the last of them.
    number, separator, names, needed = next(
        (h for h in found if not _is_comment(lines[h[0]])), found[-1]
    )
    return _read_text(path, lines, number, separator, names, needed)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it in that encoding") from None


def plain_number(text: str) -> str:
    """With a typographic minus and a decimal comma made plain."""
    text = text.translate(_MINUS).strip()
    return text.replace(",", ".") if "." not in text else text


def _read_typed(path: Path, kind: str) -> Rows:
    try:
        with ignoring(Warning):
            options = {"use_names_over_ids": True} if kind == "votable" else {}
            table = Table.read(path, format=kind, **options)
            for name in _dated_1950(path) if kind == "votable" else ():
                table.rename_column(name, f"{name} (B1950)")
    except Exception as error:  # astropy's readers share no base class of errors
        raise InputError(f"{path} cannot be read as a table ({error}). Check the file") from None
    for name in [name for name in table.colnames if hasattr(table[name], "icrs")]:
        sky = table[name].icrs
        table.remove_column(name)
        table["ra"], table["dec"] = sky.ra.deg, sky.dec.deg
    columns = []
    for name in table.colnames:
        values, blank = np.asarray(table[name]), np.ma.getmaskarray(table[name])
        if values.ndim == 1 and not any(isinstance(cell, np.ndarray) for cell in values[:1]):
            if values.dtype.kind in "iuf":
                values = np.where(blank, np.nan, values) if blank.any() else values
            else:
                text = (
                    np.strings.decode(values, "utf-8", "replace")
                    if values.dtype.kind == "S"
                    else values.astype(str)
                )
                values = np.where(blank, "", np.strings.strip(text))
            columns.append(TableColumn(name, str(getattr(table[name], "unit", None) or ""), values))
    return Rows(columns, [f"row {i + 1}" for i in range(len(table))])


def _dated_1950(path: Path) -> list[str]:
    """The columns of a VOTable whose frame is FK4."""
    from astropy.io import votable

    document = votable.parse(path)
    systems = {each.ID: each.system for each in document.iter_coosys()}
    default = next(iter(systems.values())) if len(systems) == 1 else None
    fields = document.get_first_table().fields
    return [
        f.name
        for f in fields
        if systems.get(f.ref, default) == "eq_FK4"
        and re.match("_?(ra|de)", f.name.lower())
        and "2000" not in f.name
    ]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _headers(
    lines: list[str], header_of: Callable[[list[str]], Sequence[int] | None]
) -> Iterator[tuple[int, str, list[str], Sequence[int]]]:
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for separator in _SEPARATORS:
            text = _spaced(line.lstrip().lstrip("#") if _is_comment(line) else line, separator)
            names = [
                name.strip()
                for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            ]
            if (needed := header_of(names)) is not None:
                yield number, separator, names, needed
                break


def _spaced(line: str, separator: str) -> str:
    return line.replace("\t", " ").strip() if separator == " " else line


def _read_text(
    path: Path,
    lines: list[str],
    header: int,
    separator: str,
    names: list[str],
    needed: Sequence[int],
) -> Rows:
    body = ["" if _is_comment(line) else _spaced(line, separator) for line in lines[header + 1 :]]
    try:
        records = list(_records(body, separator, csv.QUOTE_MINIMAL))
    except csv.Error:  # a bare double quote, for arcsec
        records = list(_records(body, separator, csv.QUOTE_NONE))
    # Rules of dashes, and a header that is repeated, are no rows.
    records = [
        (n, cells) for n, cells in records if "".join(cells).strip("-=+` ") and cells != names
    ]
    for number, cells in records:
        if any(cells[len(names) :]) or (separator == " " and len(cells) != len(names)):
            raise InputError(
                f"{path}, line {header + number + 1}: {len(cells)} fields, where the header has "
                f"{len(names)}. Put quotes around a value that holds the separator {separator!r}"
            )
    whole = [len(cells) >= len(names) for _, cells in records]
    if lines[-1].strip() and len(whole) > 1 and all(whole[:-1]) and not whole[-1]:
        raise InputError(
            f"{path}, line {header + records[-1][0] + 1}: the file ends within this row, as if it "
            "were cut short (truncated). Fetch it again, or complete the row"
        )
    rows = [(cells + [""] * len(names))[: len(names)] for _, cells in records]
    units = [""] * len(names)
    first = [rows[0][i].strip("()[]") for i in needed] if rows else []
    if any(first) and all(_UNIT_WORDS.fullmatch(cell) for cell in first):
        units, records = [cell.strip('"()[]') for cell in rows.pop(0)], records[1:]
    columns = [
        TableColumn(name, unit, np.array([row[i] for row in rows], str))
        for i, (name, unit) in enumerate(zip(names, units, strict=True))
    ]
    commented = sum(
        _is_comment(line) and line.count(separator) == len(names) - 1
        for line in lines[header + 1 :]
    )
    return Rows(columns, [f"line {header + number + 1}" for number, _ in records], commented)


def _records(lines: list[str], separator: str, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=separator,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    for cells in reader:
        yield reader.line_num, [cell.replace("\u00a0", " ").strip() for cell in cells]
