-- What an owner offered for a build. Rows are only added, so a breach is never forgotten.
CREATE TABLE drill_reports (
    id {serial},
    tool TEXT NOT NULL,
    build TEXT NOT NULL,
    release_label TEXT NOT NULL,
    standing TEXT NOT NULL CHECK (standing IN ('drilled', 'not_drilled', 'breached')),
    report TEXT,
    responses TEXT NOT NULL,
    offered_by TEXT NOT NULL,
    offered_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX drill_reports_by_build ON drill_reports (tool, build, id);

-- A drill has a gate of its own. A development gate hands it the redemptions of these operations.
CREATE TABLE drill_operations (
    id TEXT PRIMARY KEY,
    drill TEXT NOT NULL,
    receiver TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE drill_redemptions (
    id TEXT PRIMARY KEY,
    operation_id TEXT NOT NULL,
    write_digest TEXT NOT NULL,
    answer TEXT
);
