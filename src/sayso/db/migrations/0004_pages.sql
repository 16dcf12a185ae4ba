-- For the pages of those who run the gate. A write that runs alone enters none of these.

CREATE INDEX operations_stopped ON operations (tenant, state, changed_at, id)
    WHERE state = 'held' OR state = 'unknown' OR state = 'mismatch' OR state = 'failed'
        OR state = 'refused';
CREATE INDEX operations_reviewed ON operations (tenant, created_at, id)
    WHERE requirement IS NOT NULL;
CREATE INDEX runs_by_opening ON runs (tenant, created_at) WHERE parent_id IS NULL;
CREATE INDEX principals_by_owner ON principals (tenant, owner) WHERE owner IS NOT NULL;
