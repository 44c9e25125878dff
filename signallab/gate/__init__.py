"""The gate: runs two sides in turns until it can say whether the second is worse.

`sides` makes the runs, from documents that `fitting` shortens. `rounds` says whose turn it is and
when to stop. `steps` keeps each step's record, which `judging` weighs round by round and `gross`
request by request. None of them does I/O, so each front drives them with the client that it has.
"""
