"""One HTTP behaviour, which single sends, steps and loads share.

`requests`, `cookies`, `digest`, `bodies`, `streams` and `http2` decide, and do no I/O. `client`
sends the requests of single sends and steps, on `connections`.
"""
