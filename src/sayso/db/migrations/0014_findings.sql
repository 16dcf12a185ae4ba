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
