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

-- An operation's row holds all that a write needs, so that one INSERT claims it and one UPDATE
-- settles it. The long values come last, where SQLite need not read past them.
ALTER TABLE operations ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE operations ADD COLUMN body_digest TEXT NOT NULL DEFAULT '';  -- `digest`, unless altered
ALTER TABLE operations ADD COLUMN sends TEXT;
ALTER TABLE operations ADD COLUMN observation TEXT;
ALTER TABLE operations ADD COLUMN snapshot TEXT;
ALTER TABLE operations ADD COLUMN body {bytes} NOT NULL DEFAULT '';

-- Only proposals and observations that a later one has replaced keep a row of their own.
CREATE TABLE replaced_proposals (
    operation_id TEXT NOT NULL REFERENCES operations (id),
    number INTEGER NOT NULL,
    digest TEXT NOT NULL,
    body {bytes} NOT NULL,
    snapshot TEXT,
    PRIMARY KEY (operation_id, number)
);
INSERT INTO replaced_proposals
    SELECT p.operation_id, p.number, p.digest, p.body, p.snapshot
    FROM proposals p JOIN operations o ON o.id = p.operation_id WHERE p.number <> o.proposal_number;
CALL fill_operations;
DROP TABLE proposals;
DROP TABLE attempts;

-- The first attempt names the rules that waived review.
DELETE FROM approvals WHERE kind = 'rule';

-- A breach turns a build off. Earlier formats recorded one, and left the build accepted.
DELETE FROM builds WHERE EXISTS (
    SELECT 1 FROM drill_reports r
    WHERE r.tool = builds.tool AND r.build = builds.build AND r.standing = 'breached'
        AND r.id = (SELECT MAX(id) FROM drill_reports WHERE tool = r.tool AND build = r.build)
);

-- The operation whose approval a grant rests on. NULL for a grant that was made by itself.
ALTER TABLE grants ADD COLUMN operation_id TEXT;

-- What rests on a token's word, and so is in doubt once that token is revoked.
CREATE TABLE token_uses (
    token_id TEXT NOT NULL,
    made TEXT NOT NULL,  -- the id of a run, a run's token, a grant, or an approved operation
    PRIMARY KEY (token_id, made)
);
CREATE INDEX token_uses_by_made ON token_uses (made);

-- A tool's call that has outlasted its timeout in a thread, and so may still make its write.
-- The node that runs it keeps moving alive_until on, so that every other node knows of it.
CREATE TABLE overdue_calls (
    operation_id TEXT NOT NULL,
    number INTEGER NOT NULL,  -- of the attempt
    alive_until DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (operation_id, number)
);

-- These findings of "not applied" do not say who makes the change next. Staff may have made it.
UPDATE operations SET standing = 'lapsed' WHERE state = 'resolved' AND standing IS NULL;
