"""Settings of the networks and their training."""

from typing import Annotated, Literal

from pydantic import Field

from sift_dask.core.settings import Settings

NETWORKS = 4
"""The default method joins this many. Several short runs agree better than one long one."""
SAMPLE_VALUES = 2**25
"""The networks learn from at most this many pixels: 2,730 sources of three bands at 64 x 64."""


class MethodSettings(Settings):
    method: Literal["default", "paper"] = "default"
    """Ours, or the published recipe."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of every random choice."""


class TrainingSettings(MethodSettings):
    epochs: int | None = Field(None, ge=1)
    """Passes over the training data. By default the method's own number."""


class VaeSettings(TrainingSettings):
    latent: Annotated[int, Field(ge=1, le=64)] | Literal["sweep"] = 4
    """The size of the latent space, or `sweep` for the size from 2 to 10 with the least
    validation loss."""

    def latent_sizes(self) -> list[int]:
        return list(range(2, 11)) if self.latent == "sweep" else [self.latent]


class EncoderSettings(TrainingSettings):
    latent: int | None = Field(None, ge=2, le=512)
    """The size of a network's latent space. By default 16, or 64 in the paper's method."""
    architecture: Literal["narrow", "wide"] = "wide"
    """The paper's filters: 32, 64, 128 or 64, 128, 256."""
    ratios: bool = True
    """In the default method, let the ratios between bands into the embedding."""
