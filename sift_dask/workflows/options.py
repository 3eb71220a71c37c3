"""Each workflow's settings, composed from its stages'. Importable without the scientific stack."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from sift_dask.clustering.settings import CategorySettings
from sift_dask.compute.settings import ComputeSettings
from sift_dask.core.settings import Paths, flag
from sift_dask.imaging.settings import CutoutSettings, MosaicSettings, TileSettings
from sift_dask.models.settings import VaeSettings
from sift_dask.spectra.settings import BandSettings, CubeSettings, ExtractionSettings


class RunOptions(ComputeSettings):
    overwrite: bool = False
    """Replace a store that was made from other files."""
    dry_run: bool = False
    """List the stages and what is already done, and write nothing."""


class ReportOptions(RunOptions):
    report: bool = True
    """Write the HTML report beside the store."""


class CubeOptions(RunOptions, CubeSettings):
    """Of `sift cube`."""


class SegmentOptions(
    ReportOptions, ExtractionSettings, CategorySettings, VaeSettings, BandSettings, CubeSettings
):
    """Of `sift segment`."""

    train: Paths = Field(default_factory=list)
    """Learn from this input instead, and apply the result. Several are each binned apart."""
    train_exposure: Paths = Field(default_factory=list)
    """The exposure map of each `train` input, in their order."""
    model: str | Path | None = None
    """A store whose trained model, bands and category numbers are applied unchanged."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        learned = ["train", "categories", "energy", "bands", "latent", "epochs"]
        clash = [name for name in learned if name in self.model_fields_set and getattr(self, name)]
        if self.model is not None and clash:
            raise ValueError(f"--model brings its own bands and categories; drop {flag(clash[0])}")
        if self.train_exposure and len(self.train_exposure) != len(self.train):
            raise ValueError("give one --train-exposure for each --train")
        return self


class CutoutOptions(ReportOptions, CutoutSettings, TileSettings):
    """Of `sift cutouts`."""


class MosaicOptions(ReportOptions, MosaicSettings, TileSettings):
    """Of `sift mosaic`."""


COMMANDS: dict[str, type[RunOptions]] = {
    "cube": CubeOptions,
    "segment": SegmentOptions,
    "cutouts": CutoutOptions,
    "mosaic": MosaicOptions,
}
