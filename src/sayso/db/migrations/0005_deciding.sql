ALTER TABLE approvals ADD COLUMN withdrawn_at DOUBLE PRECISION;
CREATE INDEX approvals_unspent ON approvals (approver, expires_at) WHERE spent = 0;

-- A row for each role that a pending operation asks for, and only while it is pending.
CREATE TABLE queue (
    operation_id TEXT NOT NULL REFERENCES operations (id),
    seat TEXT NOT NULL,
    tenant TEXT NOT NULL,
    tool TEXT NOT NULL,
    requester TEXT NOT NULL,  -- who cannot fill this seat, or empty
    expires_at DOUBLE PRECISION NOT NULL,
    words TEXT NOT NULL,
    PRIMARY KEY (operation_id, seat)
);
CREATE INDEX queue_in_order ON queue (tenant, seat, expires_at, operation_id, tool, requester);

-- Partial, so that a write which nobody reviews pays for neither.
CREATE INDEX reviewed_by_subject ON operations (subject, id) WHERE requirement IS NOT NULL;
CREATE INDEX reviewed_by_tool ON operations (tenant, tool, id) WHERE requirement IS NOT NULL;
