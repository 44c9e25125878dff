"""A network test lab: experiments, load, emulators and impairment relays."""
