"""The stage from spectra and latents to categories."""
