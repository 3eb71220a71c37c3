"""Unfinished work on disk, as plain arrays: training state, samples and batches."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sift_dask.core.arrays import Array
from sift_dask.core.files import replacing


@dataclass(frozen=True)
class CheckpointFile:
    """One `.npz` file that is replaced whole."""

    path: Path

    def read(self) -> dict[str, Array]:
        with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)

    def load(self) -> dict[str, Array] | None:
        """The last state saved, or None if there is none that can be read."""
        try:
            return self.read()
        except (FileNotFoundError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, state: dict[str, Array]) -> None:
        with replacing(self.path) as partial:
            np.savez(partial, allow_pickle=False, **state)
