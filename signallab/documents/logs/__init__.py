"""A web server's access log, read on the client into the requests that a replay sends."""
