-- The token that made the call. NULL for a call that was stored in an earlier format.
ALTER TABLE operations ADD COLUMN token_id TEXT;

-- What a write is meant to do, however it is spelt. A starting gate fills these in for writes
-- that were stored in an earlier format, because that takes the tools' declarations.
ALTER TABLE operations ADD COLUMN intent_call TEXT;
ALTER TABLE operations ADD COLUMN intent_effect TEXT;
ALTER TABLE operations ADD COLUMN intent_near TEXT;
ALTER TABLE operations ADD COLUMN intent_core TEXT;
ALTER TABLE operations ADD COLUMN intent_names TEXT;
CREATE INDEX operations_by_intent ON operations (intent_core, created_at) WHERE is_write = 1;

ALTER TABLE attempts ADD COLUMN ended_at DOUBLE PRECISION;
ALTER TABLE attempts ADD COLUMN retry_at DOUBLE PRECISION;

-- A breach turns a build off. Earlier formats recorded one, and left the build accepted.
DELETE FROM builds WHERE EXISTS (
    SELECT 1 FROM drill_reports r
    WHERE r.tool = builds.tool AND r.build = builds.build AND r.standing = 'breached'
        AND r.id = (SELECT MAX(id) FROM drill_reports WHERE tool = r.tool AND build = r.build)
);
