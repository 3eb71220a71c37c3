"""Read the TOML files that people write: recipes and profiles."""

import tomllib
from pathlib import Path
from typing import Any

from sift_dask.core.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    """The file's keys, as `plain_keys` spells them."""
    try:
        return plain_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def plain_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """In lower case, and with underscores for hyphens."""
    plain = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) in plain:
            raise InputError(f"{path} sets {name} twice, in two spellings. Keep one")
        plain[name] = value
    return plain
