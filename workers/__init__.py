"""Everything that touches the network, one process per job."""

import signallab  # noqa: F401  (It finds the compiled copies of our hot modules.)
