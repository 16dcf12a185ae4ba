"""The path of a write. It does the I/O, and asks `sayso.kernel` for every decision.

    submit -> load facts -> authorize -> commit the claim -> send -> read the source -> judge
           -> commit the outcome

`drafting` and `submit` turn a call into an operation, and `path` has the rest of that line in one
function. Its steps are in `facts`, `claim`, `send` and `confirm`. Only `send` calls a tool's write.

A write that had to wait rejoins the path in `waiting`, and one whose outcome is open in `recover`.
A guarded receiver asks in `redeem`. Every change of state goes through `moves`.
"""
