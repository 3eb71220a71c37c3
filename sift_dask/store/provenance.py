"""What a product was made from, and whether that has changed."""

import hashlib
import json
import platform
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sift_dask.core.errors import InputError
from sift_dask.core.version import __version__

HASH_LIMIT = 128 * 2**20
"""Bytes up to which a file is known by its contents. A larger one is known by its timestamps."""

_LIBRARIES = ("numpy", "scipy", "astropy", "xarray", "dask", "zarr", "numba", "torch", "sklearn")


class Input(BaseModel, frozen=True):
    """One file, folder or array that a product read."""

    role: str
    path: str
    fingerprint: str

    @classmethod
    def of(cls, role: str, path: Path, hash_limit: int | None = None) -> "Input":
        if not path.exists():
            raise InputError(f"{path}: no such file. Check the path")
        fingerprint = (
            _folder_fingerprint(path)
            if path.is_dir()
            else _file_fingerprint(path, hash_limit or HASH_LIMIT)
        )
        return cls(role=role, path=str(path.resolve()), fingerprint=fingerprint)


class Recipe(BaseModel, frozen=True):
    """All that decides a product's values."""

    settings: dict[str, Any]
    inputs: list[Input]
    after: dict[str, str]
    """The keys of the products that it read."""
    release: str = __version__

    @property
    def key(self) -> str:
        """The same for the same contents, wherever the files lie."""
        contents = [(each.role, each.fingerprint) for each in self.inputs]
        return digest([self.settings, contents, self.after, self.release])

    def changes_since(self, old: "Recipe") -> str:
        """Why a product made by `old` is not the one that this recipe makes."""
        known = {(each.role, each.fingerprint) for each in old.inputs}
        changes = [
            *(
                f"{name} changed from {old.settings.get(name)} to {value}"
                for name, value in self.settings.items()
                if old.settings.get(name) != value
            ),
            *(
                f"{Path(each.path).name} is new or has new contents"
                for each in self.inputs
                if (each.role, each.fingerprint) not in known
            ),
            *(f"{name} changed" for name, key in self.after.items() if old.after.get(name) != key),
            *([f"it was made by release {old.release}"] if old.release != self.release else []),
        ]
        return (
            "; ".join(changes[:5] + ["and more"] * (len(changes) > 5))
            or "its list of input files changed"
        )

    def record(self, backend: dict[str, str]) -> dict[str, Any]:
        """The `provenance` attribute of a product made now."""
        loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if _loaded(name)}
        return {
            **self.model_dump(mode="json"),
            "key": self.key,
            "seed": self.settings.get("seed"),
            "versions": {"sift_dask": __version__, "python": platform.python_version(), **loaded},
            "backend": backend,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }


def same_files(first: Iterable[Input], second: Iterable[Input]) -> bool:
    """Whether two runs name the same files, be they rewritten or moved."""
    first, second = list(first), list(second)

    def within(some: list[Input], others: list[Input]) -> bool:
        paths, contents = {o.path for o in others}, {o.fingerprint for o in others}
        return all(each.path in paths or each.fingerprint in contents for each in some)

    return within(first, second) and within(second, first)


def _loaded(name: str) -> bool:
    return hasattr(sys.modules.get(name), "__version__")


def _file_fingerprint(path: Path, hash_limit: int) -> str:
    if path.stat().st_size > hash_limit:
        return "stat:" + digest(_stamp(path))
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def _folder_fingerprint(path: Path) -> str:
    files = sorted(each for each in path.rglob("*") if each.is_file())
    return "stat:" + digest([(str(each.relative_to(path)), _stamp(each)) for each in files])


def _stamp(path: Path) -> tuple[int, int, int]:
    # A program can set the time of modification back, but not the time of change.
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
