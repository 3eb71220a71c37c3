"""What a user can say about a file whose headers do not."""

from typing import Literal, Self

from pydantic import model_validator

from sift_dask.core.settings import Angle, Energy, EnergyStep, Settings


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


class CatalogueColumns(Settings):
    radius: Angle | None = None
    """The radius, such as 2arcmin, of every source that the catalogue gives no size."""
    name_column: str | None = None
    """The catalogue's column of names."""
    lon_column: str | None = None
    """Its column of right ascension or Galactic longitude."""
    lat_column: str | None = None
    """Its column of declination or Galactic latitude."""
    catalog_frame: Literal["icrs", "galactic", "fk4"] | None = None
    """The frame of those two, where their names do not tell: icrs, galactic or fk4."""
    radius_column: str | None = None
    """Its column of radii."""
    diameter_column: str | None = None
    """Its column of diameters."""
    size_unit: Literal["arcsec", "arcmin", "deg"] | None = None
    """The unit of its sizes: arcsec, arcmin or deg."""

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.lon_column is None) != (self.lat_column is None):
            raise ValueError("give both --lon-column and --lat-column, or neither")
        if self.catalog_frame and self.lon_column is None:
            raise ValueError("--catalog-frame needs --lon-column and --lat-column")
        if self.radius_column and self.diameter_column:
            raise ValueError("give --radius-column or --diameter-column, not both")
        return self
