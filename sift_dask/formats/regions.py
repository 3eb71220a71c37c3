"""Read DS9 and CIAO region files.

The `regions` package finds nothing, silently, in a CIAO file, and knows no sectors or projections.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sift_dask.core.arrays import Array
from sift_dask.core.beam import ARCSEC
from sift_dask.core.errors import InputError
from sift_dask.core.grid import Grid
from sift_dask.core.shapes import Factor, Polygon, Region, Shape
from sift_dask.core.sky import Projection, named_frame
from sift_dask.formats.catalogues import parse_degrees
from sift_dask.formats.tables import read_text

_SKY = {
    "fk5": "icrs",
    "j2000": "icrs",
    "icrs": "icrs",
    "fk4": "fk4",
    "b1950": "fk4",
    "galactic": "galactic",
}
_FRAMES = (*_SKY, "image", "physical")
_UNREAD_FRAMES = ("ecliptic", "linear", "amplifier", "detector", "wcs")
_NO_AREA = ("global", "point", "text", "line", "vector", "ruler", "compass", "segment", "composite")
_SIZES = {'"': 1.0, "'": 60.0, "d": 3600.0, "r": 1 / ARCSEC}
_QUOTED = r"""\{[^}]*\}|"[^"]*"|'[^']*'"""
_STATEMENT = re.compile(rf"(?:=\s*(?:{_QUOTED})|[^;])+")
_SHAPE = re.compile(r"([-+!*&|\s]*)([a-z]+)\s*\(([^()]*)\)")


def read_regions(
    path: Path, grid: Grid, physical: Grid | None, *, background: bool = False
) -> list[Region]:
    """One region for each shape, ring or sector; shapes with the same text are one region.

    `physical` is the event file's own sky grid, if there is just one. Where DS9 marks some shapes
    as background, `background` chooses between those and the others.
    """
    named: dict[str, list[tuple[list[Factor], float]]] = defaultdict(list)
    excluded: list[Factor] = []
    reader = _Reader(grid, physical)
    statements = list(_statements(read_text(path)))
    labels = {each.label for each in statements}
    marked = background and any(each.background for each in statements)
    for number, statement, text, is_background in statements:
        try:
            terms, holes = reader.read(statement)
        except (ValueError, IndexError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "its numbers do not make that shape"
            raise InputError(
                f"{path}, line {number}: {statement[:60]}: {cause}. Mend or remove it"
            ) from None
        excluded += holes
        for i, term in enumerate(terms if is_background == marked else [], 1):
            series = f" {i}" * (
                len(terms) > 1 and "+" not in statement.rpartition(")")[0].partition(")")[2]
            )
            unused = (
                name
                for n in count(len(named) + 1)
                if (name := f"region {n}") not in labels | set(named)
            )
            named[f"{text}{series}" if text else next(unused)].append(term)
    if not named:
        raise InputError(
            f"{path} holds no region with an area, other than backgrounds. Save it from DS9, in "
            "DS9 or CIAO format"
        )
    return [
        Region(
            name, [term + excluded for term, _ in terms], terms[0][1] if len(terms) == 1 else np.nan
        )
        for name, terms in named.items()
    ]


class _Statement(NamedTuple):
    line: int
    code: str
    """In lower case."""
    label: str
    background: bool


def _statements(text: str) -> Iterator[_Statement]:
    for number, line in enumerate(text.replace("\u2212", "-").split("\n"), 1):
        bare = re.sub(r"^\s*#\s*(?=projection\()", "", line)
        for statement in [] if bare.lstrip().startswith("#") else _STATEMENT.findall(bare):
            code, _, comment = statement.strip().partition("#")
            label = re.search(rf"text\s*=\s*({_QUOTED})", statement)
            properties = re.sub(_QUOTED, "", comment).lower()
            if code and not code.lower().startswith("global"):
                yield _Statement(
                    number,
                    "-" * ("include=0" in properties)
                    + re.sub(r"\s(?!n=)\w+=.*", "", code).strip().lower(),
                    label[1][1:-1].strip() if label else "",
                    bool(re.search(r"(?<![=\w])background\b", properties)),
                )


@dataclass
class _Reader:
    grid: Grid
    physical: Grid | None
    frame: str | None = None
    """None in a CIAO file, whose numbers say by their form what they are."""

    def read(self, statement: str) -> tuple[list[tuple[list[Factor], float]], list[Factor]]:
        """The terms that a statement adds, each with its radius, and what it takes from all."""
        if statement in _FRAMES:
            self.frame = statement
            return [], []
        if statement.startswith(_UNREAD_FRAMES):
            raise InputError(f"that frame is not read; use one of {', '.join(_FRAMES)}")
        if "(" not in statement:
            statement = re.sub(r"^([-+]?[a-z]+)\s+(.*)", r"\1(\2)", statement)
        if _SHAPE.sub("", statement).strip(" |"):
            raise InputError("it is neither a frame nor a shape")
        terms: list[tuple[list[Factor], float]] = []
        holes = []
        for signs, name, numbers in _SHAPE.findall(statement):
            shapes = (
                [] if name in _NO_AREA else self._shapes(name, re.split(r"[,\s]+", numbers.strip()))
            )
            negated = "-" in signs or "!" in signs
            if terms and (negated or "*" in signs or "&" in signs):
                terms[-1][0].extend(Factor(shape, not negated) for shape in shapes)
            elif negated:
                holes += [Factor(shape, False) for shape in shapes]
            else:
                terms += [([Factor(shape, True)], self._radius(shape, name)) for shape in shapes]
        return terms, holes

    def _radius(self, shape: Shape | Polygon, name: str) -> float:
        ring = (
            isinstance(shape, Shape)
            and name in ("annulus", "panda", "pie")
            and np.isfinite(shape.outer[0])
        )
        return (
            (shape.inner[0] + shape.outer[0]) / 2 if ring and isinstance(shape, Shape) else np.nan
        )

    def _shapes(self, name: str, words: list[str]) -> list[Shape] | list[Polygon]:
        if name == "field":
            return [Shape(np.zeros(2), np.eye(2), (np.inf, np.inf))]
        frame = self.frame or ("icrs" if re.search("[:d]", words[0]) else "physical")
        if name in ("polygon", "rectangle", "projection"):
            used = len(words) if name == "polygon" else 4
            corners = np.array(
                [
                    self._place(frame, *pair)[0]
                    for pair in zip(words[:used:2], words[1:used:2], strict=True)
                ]
            )
            if name == "polygon":
                if len(corners) < 3:
                    raise InputError("a polygon needs three corners")
                return [Polygon(corners)]
            (centre, matrix), end = self._place(frame, *words[:2]), corners[1]
            along = matrix @ (end - centre)
            across = np.array([0, along[1]])
            if name == "projection":
                across = (
                    np.array([-along[1], along[0]])
                    / np.linalg.norm(along)
                    * self._size(frame, words[4])
                )
            else:
                along = along - across
            return [
                Polygon(
                    centre
                    + np.array([0 * along, along, along + across, across]) @ np.linalg.inv(matrix).T
                )
            ]
        centre, matrix = self._place(frame, *words[:2])
        return self._round_shapes(name, Shape(centre, matrix, (np.inf, np.inf)), frame, words[2:])

    def _round_shapes(self, name: str, base: Shape, frame: str, words: list[str]) -> list[Shape]:
        def rings(radii: list[float], sector: tuple[float, float] = (0, 360)) -> list[Shape]:
            return [
                replace(base, inner=(a, a), outer=(b, b), sector=sector)
                for a, b in pairwise(sorted(radii))
            ]

        def sizes(some: list[str]) -> list[float]:
            found = [self._size(frame, word) for word in some]
            if not all(size >= 0 for size in found):
                raise InputError("a size is negative, or not a number")
            return found

        if name == "circle" and len(words) == 1:
            return rings([0, *sizes(words)])
        if name == "annulus" and len(words) == 3 and words[2].startswith("n="):
            inner, outer = sizes(words[:2])
            return rings(np.linspace(inner, outer, int(words[2][2:]) + 1).tolist())
        if name == "annulus" and len(words) > 1:
            return rings(sizes(words))
        if name in ("pie", "sector") and len(words) in (2, 4):
            return rings(sizes(words[:-2]) or [0, np.inf], (float(words[-2]), float(words[-1])))
        if name == "panda" and len(words) == 6:
            start, stop = float(words[0]), float(words[1])
            cuts = np.linspace(
                start, start + ((stop - start) % 360 or 360), int(words[2]) + 1
            ).tolist()
            inner, outer = sizes(words[3:5])
            return [
                ring
                for sector in pairwise(cuts)
                for ring in rings(np.linspace(inner, outer, int(words[5]) + 1).tolist(), sector)
            ]
        if name in ("ellipse", "box", "rotbox") and len(words) > 1:
            angle = np.radians(float(words[-1])) if len(words) % 2 else 0.0
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            halves = [
                each / (1 if name == "ellipse" else 2)
                for each in sizes(words[: len(words) // 2 * 2])
            ]
            pairs = [(0.0, 0.0)] * (len(halves) == 2) + list(
                zip(halves[::2], halves[1::2], strict=True)
            )
            return [
                replace(base, matrix=turn @ base.matrix, inner=a, outer=b, box=name != "ellipse")
                for a, b in pairwise(pairs)
            ]
        raise InputError(f"{name} with {len(words) + 2} numbers is no shape that is read")

    def _own_grid(self, frame: str) -> Grid:
        if frame == "physical" and self.physical is None:
            raise InputError(
                "sky pixels belong to one event file, and these data have no such file or "
                "several; save the region in fk5"
            )
        if frame != "image" and not self.grid.header:
            raise InputError(
                "these data have no sky coordinates; save the region in image coordinates"
            )
        return self.physical if frame == "physical" and self.physical else self.grid

    def _place(self, frame: str, first: str, second: str) -> tuple[Array, Array]:
        """A position in pixels, and the matrix from offsets there to arcsec along the frame's
        axes."""
        own = self._own_grid(frame)
        if frame == "image":
            return np.array([float(first), float(second)]) - 1, np.eye(2) * own.pixel
        if frame == "physical":
            source, x, y = Projection(own.wcs()), float(first) - 1, float(second) - 1
            direction, axes = source.to_sky(x, y), source.steps(x, y) / (own.pixel * ARCSEC)
        else:
            sky = named_frame(_SKY[frame])
            latitude = parse_degrees(second, "", hours=False)
            if not abs(latitude) <= 90:
                raise InputError("its latitude is not within 90 degrees")
            direction = sky.to_icrs(parse_degrees(first, "", hours=frame != "galactic"), latitude)
            # Angles run from the west through the north.
            axes = sky.east_north(direction) * [[-1], [1]]
        target = Projection(self.grid.wcs())
        centre = target.to_pixels(direction)
        if not np.isfinite(centre).all():
            raise InputError("it lies on the far side of the sky")
        return centre, axes @ target.steps(*centre).T / ARCSEC

    def _size(self, frame: str, word: str) -> float:
        """In arcsec."""
        if word[-1] in _SIZES:
            return float(word[:-1]) * _SIZES[word[-1]]
        frame = {"p": "physical", "i": "image"}.get(word[-1], frame if self.frame else "physical")
        return float(word.rstrip("pi")) * (3600 if frame in _SKY else self._own_grid(frame).pixel)
