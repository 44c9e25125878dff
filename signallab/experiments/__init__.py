"""Whole documents: every type of node and emulator together, their validation and their guide."""
