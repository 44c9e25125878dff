"""Documents that are found by name: bundled, saved, or in a library."""
