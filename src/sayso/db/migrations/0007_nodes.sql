-- Every set of rules that a node has run. The one with the highest number is in force.
CREATE TABLE rules (
    policy TEXT NOT NULL,
    code TEXT NOT NULL,  -- a digest of the builds, the release, the environment and the format
    number INTEGER NOT NULL UNIQUE,
    adopted_at DOUBLE PRECISION NOT NULL,
    nodes INTEGER NOT NULL,  -- that took them up and have not said goodbye, so perhaps dead ones
    questioned INTEGER NOT NULL,  -- 1 while a starting node asks whether any of those is alive
    PRIMARY KEY (policy, code)
);

-- Passing over one tenant's backlog must not read its rows.
DROP INDEX operations_due;
CREATE INDEX operations_due ON operations (due_at, tenant, tool, state) WHERE due_at IS NOT NULL;
