"""gRPC on our own HTTP/2. protobuf is an extra, so only `schemas` and `reflection` import it."""
