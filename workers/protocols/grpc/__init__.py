"""gRPC on our own HTTP/2. protobuf is an extra, so only `schemas` and `reflection` import it.

`wire` and `schemas` do no I/O, and both `client` and the load call them.
"""
