"""The stage from survey tiles to one beam and grid."""
