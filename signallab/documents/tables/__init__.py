"""Data files: reading CSV, JSON and JSON lines, and the packed form in which their rows travel."""
