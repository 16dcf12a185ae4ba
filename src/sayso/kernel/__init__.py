"""Every decision about a write. Nothing here does I/O, reads a clock or draws a random number.

`sayso.writes` loads the facts, asks, and commits the answer. To see why a write was or was not
sent, read these in order:

    lifecycle         the states of an operation, and the moves between them
    model/operations  an operation, its sends, and what was read for it
    duplicates        whether a call is a retry, a near copy or new work
    replays           whether an earlier answer is still true
    reproposals       when a write that has waited gets a new digest
    authorize         the dispatch checks: may this be sent now, given these `facts`?
    evidence          what the source shows of it
    judge             what came of it
    timing            when the gate sends or reads again
    findings          what follows when a person settles an outcome
    searches          when the gate looks for a write that its records call unmade
    transitions       what else changes when an operation changes state

`checks` has what `authorize` rests on: what the policy is asked, whose yes counts, and the causes
for review that no rule can waive. The rest is not about a single write: `planning` is for plans,
`administration` for changes to the gate itself, `matching` for sweeps, and `pauses` for the time
that a halt lasts.
"""
