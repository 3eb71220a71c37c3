"""Astronomers' files, read and written."""
