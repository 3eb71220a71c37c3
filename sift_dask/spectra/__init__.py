"""The stage from events and cubes to energy bands and spectra."""
