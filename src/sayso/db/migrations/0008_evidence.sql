-- The sealed audit log, and retention. A write enters none of these tables or their indexes.

-- One row. Each entry up to `through` is sealed, but for the ranges of ids in `gaps`.
CREATE TABLE audit_sealing (
    turn BIGINT NOT NULL,  -- counts the changes, so that two nodes never build on the same state
    through BIGINT NOT NULL,
    gaps TEXT NOT NULL,
    aside TEXT NOT NULL DEFAULT '{{}}',  -- tenants whose tree is damaged, and where each one waits
    public_keys TEXT  -- a note that lists them, oldest first, signed by the last
);
INSERT INTO audit_sealing (turn, through, gaps) VALUES (0, 0, '[]');

CREATE TABLE audit_trees (
    tenant TEXT PRIMARY KEY,
    signed_checkpoint TEXT NOT NULL,
    peaks {bytes} NOT NULL
);

CREATE TABLE audit_leaves (
    entry_id BIGINT PRIMARY KEY,
    tenant TEXT NOT NULL,
    number BIGINT NOT NULL,
    hash {bytes} NOT NULL,
    operation_id TEXT  -- again, so that a receipt notices an entry that was deleted
);
CREATE UNIQUE INDEX audit_leaves_in_order ON audit_leaves (tenant, number);
CREATE INDEX audit_leaves_by_operation ON audit_leaves (operation_id) WHERE operation_id IS NOT NULL;

-- Complete subtrees. The lowest ones are worked out from their leaves.
CREATE TABLE audit_subtrees (
    tenant TEXT NOT NULL,
    height INTEGER NOT NULL,
    number BIGINT NOT NULL,
    hash {bytes} NOT NULL,
    PRIMARY KEY (tenant, height, number)
);

ALTER TABLE operations ADD COLUMN erased_at DOUBLE PRECISION;

-- One row: how far retention has read the audit log for things to erase.
CREATE TABLE retention (through BIGINT NOT NULL);
INSERT INTO retention (through) VALUES (0);

CREATE TABLE erasures (
    id TEXT PRIMARY KEY,  -- of an operation or a run
    due_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX erasures_due ON erasures (due_at);
