"""The HTTP emulator.

`api.Api.respond` decides the `Reply` to a `Request`, with no I/O. `server` carries both over
HTTP/1.1, and `proxy` fetches what is passed on.
"""
