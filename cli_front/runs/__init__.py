"""Running experiments from a terminal: which runs, their progress, and their records."""
