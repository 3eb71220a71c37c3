"""Catalogues of sources: names, positions, radii, and whatever else they hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError
from sift_dask.core.settings import ARCSEC
from sift_dask.core.sky import angles, named_frame
from sift_dask.formats.columns import (
    NAMES,
    SIZES,
    Label,
    angle_name,
    distinct_names,
    find_positions,
    known_sizes,
)
from sift_dask.formats.settings import CatalogueColumns
from sift_dask.formats.tables import Rows, TableColumn, plain_number, read_table

_BLANKS = {"", "-", "--", "---", "?", "nan", "na", "n/a", "null", "none", "#n/a", "-999", "-9999"}
_DEGREES = {"hour": 15.0, "rad": 180 / np.pi} | {unit: size / 3600 for unit, size in ARCSEC.items()}
_SEXAGESIMAL = re.compile(
    r"([-+]?)\s*(\d+)\s*([hd°:\s])\s*(\d+(?:\.\d*)?)(?:[m'′:\s]\s*(\d+(?:\.\d*)?)?\s*(?:s|\"|''|″)?)?"
)
_SIZE = re.compile(r"[~≈<>]?\s*([\d.]+(?:e[-+]?\d+)?)\s*([^\d\sx×?]*)\s*\??")


@dataclass(frozen=True)
class Catalogue:
    names: Array
    ra: Array
    """ICRS, in degrees; NaN where a row has no position."""
    dec: Array
    radius: Array
    """In arcsec; NaN where a row has no size."""
    others: list[TableColumn]
    remarks: list[str]


def read_catalogue(path: Path, given: CatalogueColumns) -> Catalogue:
    """Every row of a CSV, TSV, ECSV, FITS or VOTable file."""
    rows = read_table(path, lambda names: (found := _positions(names, given)) and found[1:])
    found = rows and _positions([each.name for each in rows.columns], given)
    if rows is None or found is None:
        wanted = (
            f"{given.lon_column} and {given.lat_column}"
            if given.lon_column
            else "such as ra and dec, or glon and glat"
        )
        raise InputError(
            f"{path} has no header with position columns {wanted}. "
            "Name them with --lon-column, --lat-column and --catalog-frame"
        )
    if not rows.places:
        raise InputError(f"{path} has a header but no sources. Check the file")
    reader = _Reader(path, rows, given)
    frame, lon, lat = found
    ra, dec = reader.position(frame, lon, lat)
    names, named = reader.names()
    radius = reader.radii()
    same = [
        i for i in (lon, lat) if frame == "icrs" and rows.columns[i].name.lower() in ("ra", "dec")
    ]
    others = [
        _typed(each) for i, each in enumerate(rows.columns) if each.name and i not in (named, *same)
    ]
    return Catalogue(names, ra, dec, radius, others, reader.remarks)


def _positions(names: list[str], given: CatalogueColumns) -> tuple[str, int, int] | None:
    if given.lon_column is None or given.lat_column is None:
        return find_positions([Label.of(name) for name in names])
    lon, lat = _place(names, given.lon_column), _place(names, given.lat_column)
    if lon is None or lat is None:
        return None
    if Label.of(names[lon]).word == "rah" and _place(names, "RAm") is not None:
        raise InputError(
            f"{names[lon]} is only the hours of a position. Join its parts in one column"
        )
    recognised = find_positions([Label.of(names[lon]), Label.of(names[lat])])
    frame = given.catalog_frame or (recognised and recognised[0])
    if not frame:
        raise InputError(
            f"the frame of {names[lon]} and {names[lat]} is not clear. Give --catalog-frame"
        )
    return frame, lon, lat


def _place(names: list[str], wanted: str) -> int | None:
    """A column by its name; failing that in any case, and without its unit."""
    plain = wanted.lower()
    tests = (
        (names, wanted),
        ([n.lower() for n in names], plain),
        ([Label.of(n).word for n in names], plain.replace("_", "")),
    )
    return next((spelled.index(word) for spelled, word in tests if word in spelled), None)


class _Reader:
    def __init__(self, path: Path, rows: Rows, given: CatalogueColumns) -> None:
        self._path, self._rows, self._given = path, rows, given
        self._names = [each.name for each in rows.columns]
        self._labels = [Label.of(each.name, each.unit) for each in rows.columns]
        self.remarks = [f"{rows.commented} rows start with #, and were taken for comments"] * bool(
            rows.commented
        )

    def position(self, frame: str, lon: int, lat: int) -> tuple[Array, Array]:
        longitude = self._parse(
            lon, lambda text, unit: parse_degrees(text, unit, hours=frame != "galactic"), 360
        )
        latitude = self._parse(lat, lambda text, unit: parse_degrees(text, unit, hours=False), 90)
        placed = np.isfinite(longitude + latitude)
        longitude, latitude = np.where(placed, [longitude % 360, latitude], np.nan)
        return (
            (longitude, latitude)
            if frame == "icrs"
            else angles(named_frame(frame).to_icrs(longitude, latitude))
        )

    def names(self) -> tuple[Array, int | None]:
        """Unique names, and the column that they came from."""
        words = [each.word for each in self._labels]
        texts = [
            i
            for i, each in enumerate(self._rows.columns[:1])
            if _typed(each).values.dtype.kind == "U"
            and not find_positions([self._labels[i], Label.of("dec")])
        ]
        found = [words.index(word) for word in NAMES if word in words] + texts
        column = (
            self._named(self._given.name_column)
            if self._given.name_column
            else next(iter(found), None)
        )
        raw = (
            [""] * len(self._rows.places)
            if column is None
            else self._rows.columns[column].values.astype(str).tolist()
        )
        names, remarks = distinct_names(raw)
        self.remarks += remarks
        return names, column

    def radii(self) -> Array:
        fallback = self._given.radius or np.nan
        chosen = self._size_column()
        if chosen is None:
            return np.full(len(self._rows.places), fallback)
        kind, column, unit = chosen
        sizes = self._parse(
            column, lambda text, own: _arcsec(text, self._given.size_unit or own or unit), np.inf
        )
        self.remarks.append(f"Sizes are from column {self._names[column]}, taken as a {kind}")
        return np.where(sizes > 0, sizes / (2 if kind == "diameter" else 1), fallback)

    def _size_column(self) -> tuple[str, int, str] | None:
        """Its kind, its place, and its unit if it names none."""
        given = self._given
        for kind, name in (("radius", given.radius_column), ("diameter", given.diameter_column)):
            if name is not None:
                return kind, self._named(name), ""
        if known := known_sizes(self._labels):
            self.remarks.append(f"It is {known[0]}, whose sizes are diameters in arcmin")
            return "diameter", known[1], "arcmin"
        found = [
            (kind, i)
            for kind, pattern in SIZES.items()
            for i, each in enumerate(self._labels)
            # A bare r is as likely a magnitude, and a size in parsecs is no angle.
            if re.fullmatch(pattern, each.word)
            and (each.unit in ARCSEC or not (each.unit or each.word == "r"))
        ]
        clear = [(kind, i) for kind, i in found if kind != "unclear"]
        if len(clear) == 1 and (
            given.radius is None or given.size_unit or self._labels[clear[0][1]].unit
        ):
            return *clear[0], ""
        listed = " and ".join(self._names[i] for _, i in clear or found)
        if given.radius is not None:
            self.remarks += [
                f"Every source has --radius, as {listed} is not clearly a radius or a diameter in "
                "a known unit"
            ] * bool(found)
            return None
        cause = (
            "has no sizes"
            if not found
            else f"has the sizes {listed}: it is not clear which is a radius or a diameter"
        )
        raise InputError(
            f"{self._path} {cause}. Name a column with --radius-column or --diameter-column, "
            "or give all sources one --radius"
        )

    def _named(self, name: str) -> int:
        place = _place(self._names, name)
        if place is None:
            raise InputError(f"{self._path} has no column {name}. It has {', '.join(self._names)}")
        return place

    def _parse(self, column: int, parse: Callable[[str, str], float], limit: float) -> Array:
        unit, values = self._labels[column].unit, []
        if _mixes_marks(self._rows.columns[column].values):
            raise InputError(
                f"{self._path}: {self._names[column]} has both decimal points and commas. Write "
                "one kind, without thousands separators"
            )
        for place, cell in zip(
            self._rows.places, self._rows.columns[column].values.tolist(), strict=True
        ):
            text = plain_number(str(cell)).lower()
            try:
                values.append(np.nan if text in _BLANKS else parse(text, unit))
                if abs(values[-1]) > limit:
                    raise ValueError(
                        f"is past {limit} degrees. Check the value and the order of the columns"
                    )
            except ValueError as error:
                raise InputError(
                    f"{self._path}, {place}: {self._names[column]} = {cell} {error}"
                ) from None
        return np.array(values)


def parse_degrees(text: str, unit: str, *, hours: bool) -> float:
    """A number or a sexagesimal angle in lower case. With `hours`, 1:00:00 is 15 degrees."""
    try:
        return float(text.removesuffix("°").removesuffix("d")) * _DEGREES.get(unit, 1)
    except ValueError:
        match = _SEXAGESIMAL.fullmatch(re.sub(r'[s"](?=\.)', "", text))
    if match is None or max(float(match[4]), float(match[5] or 0)) > 60:
        raise ValueError("is no angle. Write degrees, or sexagesimal such as 17:45:44")
    value = int(match[2]) + float(match[4]) / 60 + float(match[5] or 0) / 3600
    in_hours = match[3] == "h" or (hours and match[3] not in "d°")
    if in_hours and match[3] != "h" and unit == "deg":
        raise ValueError("is sexagesimal, which means hours, in a column of degrees. Mend one")
    return value * (-1 if match[1] == "-" else 1) * (15 if in_hours else 1)


def _arcsec(text: str, unit: str) -> float:
    """Of `45x30`, the greater."""
    if re.fullmatch(r"-[\d.]+", text):
        return np.nan
    parts = [_SIZE.fullmatch(part.strip()) for part in re.split("[x×]", text.lstrip("+"))]
    matches = [
        part
        for part in parts
        if part is not None and part[1].count(".") < 2 and (not part[2] or angle_name(part[2]))
    ]
    if len(matches) < len(parts):
        raise ValueError("is no size. Write a number, or leave it blank")
    factors = [ARCSEC.get(angle_name(each[2] or matches[-1][2]) or unit) for each in matches]
    if None in factors:
        raise ValueError("has no unit of angle. Give --size-unit arcsec, arcmin or deg")
    return max(
        float(each[1]) * (factor or 0) for each, factor in zip(matches, factors, strict=True)
    )


def _mixes_marks(cells: Array) -> bool:
    return cells.dtype.kind == "U" and all(
        np.any(np.strings.find(cells, mark) >= 0) for mark in ".,"
    )


def _typed(column: TableColumn) -> TableColumn:
    """Text as numbers, where all of it is. Leading zeros and long integers mark identifiers."""
    if column.values.dtype.kind != "U" or _mixes_marks(column.values):
        return column
    cells = [plain_number(cell) for cell in column.values.tolist()]
    if any(re.fullmatch(r"0\d+|\d{16,}|.*_.*", cell) for cell in cells) or not any(
        cell.strip("-") for cell in cells
    ):
        return column
    try:
        numbers = np.array(
            [np.nan if cell in ("", "-", "--", "---") else float(cell) for cell in cells]
        )
    except ValueError:
        return column
    whole = all(re.fullmatch(r"[-+]?\d+", cell) for cell in cells)
    return column._replace(values=numbers.astype(np.int64) if whole else numbers)
