"""The order of the stages, joined to the store and to compute."""
