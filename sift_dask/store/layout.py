"""Where things lie in a store, and how its metadata is read. `storage/FORMAT.md` specifies it."""

import json
from typing import Any

import fsspec
import google_crc32c

from sift_dask.core.errors import StoreError

FORMAT_VERSION = 1
METADATA = "zarr.json"
WORK = ".unfinished"
QUEUE = ".queue"

ROOT_METADATA = {
    "zarr_format": 3,
    "node_type": "group",
    "attributes": {"sift_format": FORMAT_VERSION},
}


def read_attributes(location: str) -> dict[str, Any] | None:
    """The attributes of the Zarr node at a path or URL, or None if there is no such node."""
    filesystem, path = fsspec.url_to_fs(location)
    try:
        return dict(json.loads(filesystem.cat_file(f"{path}/{METADATA}")).get("attributes", {}))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def is_store(location: str) -> bool:
    """Whether this package wrote the folder. Raises if a later release did."""
    version = (read_attributes(location) or {}).get("sift_format")
    if version is not None and version > FORMAT_VERSION:
        raise StoreError(
            f"{location} has store format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sift_dask"
        )
    return version is not None


def checksum(packed: bytes) -> bytes:
    """The CRC-32C that a stored chunk ends with."""
    return int(google_crc32c.value(packed)).to_bytes(4, "little")


def checksum_holds(chunk: bytes) -> bool:
    return len(chunk) > 4 and checksum(chunk[:-4]) == chunk[-4:]
