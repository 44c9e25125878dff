"""Finds what happened during a load. All of it is arithmetic on the load's series, without I/O."""
