"""The gate: runs two sides in turns until it can say whether the second is worse.

`sides` makes the runs, `rounds` says whose turn it is and when to stop, and `judging` weighs the
rounds so far. None of them does I/O, so each front drives them with the client that it has.
"""
