"""What a user can say about a file whose headers do not."""

from typing import Self

from pydantic import model_validator

from sift_dask.core.settings import Energy, EnergyStep, Settings


class EventColumns(Settings):
    x_column: str | None = None
    """The event column of sky x, or of right ascension in degrees. By default X, else RA."""
    y_column: str | None = None
    """The event column of sky y, or of declination in degrees. By default Y, else DEC."""
    energy_column: str | None = None
    """The event column of energies or channels. By default the mission's."""
    gain: EnergyStep | None = None
    """The energy of one step of that column, such as 10eV, for an unknown mission."""
    energy_offset: Energy | None = None
    """With `gain`, the energy at which channel 0 starts, such as 1.6keV."""

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        if (self.x_column is None) != (self.y_column is None):
            raise ValueError("give both --x-column and --y-column, or neither")
        if self.energy_offset is not None and self.gain is None:
            raise ValueError("--energy-offset needs --gain")
        return self
