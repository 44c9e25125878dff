"""Single exchanges on each protocol, shared by steps, sends and emulators."""
