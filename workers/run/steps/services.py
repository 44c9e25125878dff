"""Steps of the emulators and relays that a run owns."""
