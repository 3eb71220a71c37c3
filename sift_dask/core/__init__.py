"""The shared nouns: grids, product schemas, settings and errors."""
