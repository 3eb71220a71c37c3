"""Settings of the cube, its bands and its spectra."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sift_dask.core.settings import Angle, EnergyRange, EnergyStep, Paths, Settings
from sift_dask.formats.settings import EventColumns
from sift_dask.spectra.lines import RANGES, Line, check_ties, iron_lines, paper_lines


class CubeSettings(EventColumns):
    pixel: Angle | None = None
    """The side of a pixel, such as 3.936arcsec. By default it suits the instrument. For a cube,
    a whole multiple of its own pixel."""
    like: Path | None = None
    """A FITS image whose grid the events are binned onto."""
    exposure: Paths = Field(default_factory=list)
    """An exposure map from CIAO or SAS: one for all the inputs, or one each in their order.
    Without one, the footprint is estimated from the events."""
    channel_width: EnergyStep | None = None
    """The width of the cube's channels, such as 50eV. By default the instrument's usual one."""
    event_energy: EnergyRange | None = None
    """Keep only the events in LOW:HIGH keV, both ends included. By default all."""
    values: Literal["auto", "counts", "intensity"] = "auto"
    """What an input cube holds. `auto` takes whole numbers, none negative and in no unit but
    counts, for counts."""

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        if self.pixel is not None and self.like is not None:
            raise ValueError("give --pixel or --like, not both")
        return self


class BandSettings(Settings):
    energy: EnergyRange | None = None
    """The range of the bands, as LOW:HIGH in keV; the cube keeps every channel. By default 0.5:7,
    or 3:30 for NuSTAR, 1.7:10 for XRISM, and all of a cube that has no such energies."""
    bands: int = Field(37, ge=2, le=512)
    """The number of energy bands, at most."""


class ExtractionSettings(Settings):
    min_responsibility: float = Field(0.9, ge=0, le=1)
    """The responsibility from which a pixel counts towards its category's spectrum."""


class LineSettings(Settings):
    lines: Literal["paper", "iron"] | list[Line] = "paper"
    """The lines to fit: `paper` (Si, S, Ar, Ca and Fe K), `iron` (Fe, Cr and Mn), or in a recipe
    or Python a list of your own."""
    nh: Annotated[float, Field(ge=0, le=100)] | Literal["free"] = "free"
    """The absorbing column in 1e22 cm^-2, or `free` to fit it. A wrong one invents lines."""
    absorb_lines: bool = False
    """Absorb the lines too, so that their fluxes are those at the source rather than as
    observed."""
    asymmetric: bool = False
    """Also find each detected line's errors from the profile of the likelihood."""
    detection_sigmas: float = Field(4.0, ge=3)
    """The significance from which a line is detected. Below it, it gets an upper limit."""
    he_gamma: float = Field(0.55, gt=0)
    """The flux of He-gamma over that of He-beta, in the paper's lines."""
    ly_beta: float = Field(0.14, gt=0)
    """The flux of Ly-beta over that of Ly-alpha, in the paper's lines."""

    @model_validator(mode="after")
    def _tied_soundly(self) -> Self:
        if not isinstance(self.lines, str):
            check_ties(self.lines)
        return self

    def line_list(self) -> list[Line]:
        if isinstance(self.lines, str):
            return (
                iron_lines() if self.lines == "iron" else paper_lines(self.he_gamma, self.ly_beta)
            )
        return self.lines

    def energy_range(self) -> tuple[float, float]:
        """The default range of a fit, in keV."""
        if isinstance(self.lines, str):
            return RANGES[self.lines]
        energies = [line.energy for line in self.lines]
        return 0.75 * min(energies), 1.35 * max(energies)
