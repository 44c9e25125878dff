"""The files that users write: their types, how they are read, and their validation."""
