"""Zarr products: writing, resuming, opening and provenance."""
