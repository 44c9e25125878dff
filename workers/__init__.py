"""Everything that touches the network, one process per job."""
