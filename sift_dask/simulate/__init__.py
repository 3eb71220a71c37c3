"""Seeded observations with known answers."""
