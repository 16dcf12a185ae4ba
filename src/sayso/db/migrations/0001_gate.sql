-- Times are seconds since 1970. {serial} and {bytes} are filled in for each database.

CREATE TABLE principals (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('person', 'agent', 'service')),
    roles TEXT NOT NULL,
    owner TEXT,
    disabled INTEGER NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    agent TEXT NOT NULL,
    initiator TEXT NOT NULL,
    request TEXT,
    scope TEXT,
    root_id TEXT NOT NULL,
    parent_id TEXT REFERENCES runs (id),
    delegators TEXT NOT NULL,
    opened_by TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    closed_at DOUBLE PRECISION
);
CREATE INDEX runs_by_root ON runs (root_id);

CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs (id),
    tool TEXT NOT NULL,
    build TEXT NOT NULL,
    arguments TEXT NOT NULL,
    exactly TEXT NOT NULL,
    at_most TEXT NOT NULL,
    currency TEXT,
    uses INTEGER NOT NULL,
    used INTEGER NOT NULL CHECK (used <= uses),
    maker_kind TEXT NOT NULL,
    maker TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    revoked_at DOUBLE PRECISION,
    exchanged TEXT UNIQUE  -- stands for the signed token that it was made from
);
CREATE INDEX grants_by_run ON grants (run_id);

CREATE TABLE memories (
    id {serial},
    run_id TEXT NOT NULL REFERENCES runs (id),
    fingerprint TEXT NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    tool TEXT NOT NULL,
    field TEXT NOT NULL,
    operation_id TEXT
);
CREATE INDEX memories_by_run ON memories (run_id);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    secret_hash TEXT NOT NULL,
    purpose TEXT NOT NULL CHECK (purpose IN ('access', 'invitation', 'session')),
    tenant TEXT NOT NULL,
    principal TEXT NOT NULL,
    acts_for TEXT,
    label TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    revoked_at DOUBLE PRECISION,
    run_id TEXT REFERENCES runs (id),
    FOREIGN KEY (tenant, principal) REFERENCES principals (tenant, name),
    FOREIGN KEY (tenant, acts_for) REFERENCES principals (tenant, name)
);
CREATE INDEX tokens_by_principal ON tokens (tenant, principal) WHERE run_id IS NULL;
CREATE INDEX tokens_by_run ON tokens (run_id) WHERE run_id IS NOT NULL;

CREATE TABLE halts (
    id TEXT PRIMARY KEY,
    tenant TEXT,
    tool TEXT,
    build TEXT,
    agent TEXT,
    reason TEXT NOT NULL,
    thrown_by TEXT NOT NULL,
    responsible TEXT NOT NULL,
    thrown_at DOUBLE PRECISION NOT NULL,
    thrown_in TEXT NOT NULL,
    lifted_at DOUBLE PRECISION
);
CREATE INDEX halts_in_force ON halts (thrown_at) WHERE lifted_at IS NULL;

CREATE TABLE builds (
    tool TEXT NOT NULL,
    build TEXT NOT NULL,
    release_label TEXT NOT NULL,
    accepted_by TEXT,  -- NULL: by a development gate, which a production gate does not honour
    accepted_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tool, build, release_label)
);

CREATE TABLE operations (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    initiator TEXT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    is_write INTEGER NOT NULL,
    target TEXT,
    subject TEXT NOT NULL,
    call_key TEXT NOT NULL,
    effect_key TEXT NOT NULL,
    client_key TEXT,
    repeat_of TEXT,
    supersedes TEXT,
    editors TEXT,
    run_id TEXT REFERENCES runs (id),
    root_id TEXT,
    delegators TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    proposal_number INTEGER NOT NULL,
    digest TEXT NOT NULL,
    state TEXT NOT NULL,
    standing TEXT,
    reason TEXT,
    requirement TEXT,
    concern TEXT,
    origins TEXT,
    superseded_by TEXT,
    result TEXT,
    evidence TEXT,
    changed_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    due_at DOUBLE PRECISION,
    claimed_at DOUBLE PRECISION,
    lease_until DOUBLE PRECISION,
    holds_target_until DOUBLE PRECISION,
    -- What was claimed is never unsent or refused, and nothing else was ever sent.
    CHECK ((claimed_at IS NULL) = (
        state = 'pending' OR state = 'held' OR state = 'ready' OR state = 'refused'
    ))
);
CREATE UNIQUE INDEX operations_by_client_key ON operations (tenant, caller, initiator, client_key)
    WHERE client_key IS NOT NULL;
CREATE UNIQUE INDEX one_write_per_subject ON operations (subject)
    WHERE state = 'running' AND is_write = 1;
CREATE INDEX operations_by_effect ON operations (effect_key, created_at) WHERE is_write = 1;
CREATE INDEX operations_holding ON operations (subject, holds_target_until)
    WHERE holds_target_until IS NOT NULL;
CREATE INDEX operations_in_line ON operations (subject, created_at)
    WHERE state = 'ready' OR state = 'held';
CREATE INDEX operations_by_run ON operations (run_id, id) WHERE run_id IS NOT NULL;
CREATE INDEX operations_due ON operations (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX operations_by_state ON operations (state, tenant, id);

CREATE TABLE proposals (
    operation_id TEXT NOT NULL REFERENCES operations (id),
    number INTEGER NOT NULL,
    digest TEXT NOT NULL,
    body {bytes} NOT NULL,
    snapshot TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (operation_id, number)
);

CREATE TABLE approvals (
    id {serial},
    operation_id TEXT NOT NULL REFERENCES operations (id),
    kind TEXT NOT NULL,
    approver TEXT NOT NULL,
    role TEXT,
    digest TEXT NOT NULL,
    comment TEXT,
    given_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    spent INTEGER NOT NULL
);
CREATE INDEX approvals_by_operation ON approvals (operation_id);

CREATE TABLE attempts (
    operation_id TEXT NOT NULL REFERENCES operations (id),
    number INTEGER NOT NULL,
    digest TEXT NOT NULL,
    authority TEXT NOT NULL,
    claimed_at DOUBLE PRECISION NOT NULL,
    snapshot TEXT,
    baseline TEXT,
    outcome TEXT,
    refusal TEXT,
    redeemed_at DOUBLE PRECISION,
    closed_at DOUBLE PRECISION,
    redeemable INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (operation_id, number)
);

CREATE TABLE observations (
    id {serial},
    operation_id TEXT NOT NULL REFERENCES operations (id),
    observed_at DOUBLE PRECISION NOT NULL,
    reader TEXT NOT NULL,
    verdict TEXT NOT NULL,
    detail TEXT NOT NULL,
    effects TEXT NOT NULL
);
CREATE INDEX observations_by_operation ON observations (operation_id);

CREATE TABLE reservations (
    operation_id TEXT NOT NULL REFERENCES operations (id),
    bucket TEXT NOT NULL,
    tool TEXT NOT NULL,
    currency TEXT,
    units BIGINT NOT NULL,
    reserved_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (operation_id, bucket)
);
CREATE INDEX reservations_by_bucket ON reservations (bucket, reserved_at);

-- Digests and names only. Arguments and results stay in the tables above, where they can be erased.
CREATE TABLE audit (
    id {serial},
    recorded_at DOUBLE PRECISION NOT NULL,
    tenant TEXT NOT NULL,
    operation_id TEXT,
    actor TEXT,
    event TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_operation ON audit (operation_id) WHERE operation_id IS NOT NULL;
