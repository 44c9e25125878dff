"""HTTP. `driver` is the way in. `endpoint`, `channel` and `multiplexing` do all the I/O."""
