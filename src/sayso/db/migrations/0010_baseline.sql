-- Format 10, the oldest that Sayso opens. A new database begins here too.
-- Times are seconds since 1970. {serial} and {bytes} are filled in for each database.

CREATE TABLE principals (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('person', 'agent', 'service')),
    roles TEXT NOT NULL,
    owner TEXT,
    disabled INTEGER NOT NULL,
    -- What the provider's groups gave at the last sign-in, and when that stops counting.
    group_roles TEXT NOT NULL DEFAULT '',
    groups_expire_at DOUBLE PRECISION NOT NULL DEFAULT 0,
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
    lifted_at DOUBLE PRECISION,
    -- A reconciliation is kept among the halts, which every claim reads anyway. It stops nothing:
    -- while it is in force, every write needs review.
    kind TEXT NOT NULL DEFAULT 'halt'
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
    erased_at DOUBLE PRECISION,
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
-- Passing over one tenant's backlog must not read its rows.
CREATE INDEX operations_due ON operations (due_at, tenant, tool, state) WHERE due_at IS NOT NULL;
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
    spent INTEGER NOT NULL,
    withdrawn_at DOUBLE PRECISION
);
CREATE INDEX approvals_by_operation ON approvals (operation_id);
CREATE INDEX approvals_unspent ON approvals (approver, expires_at) WHERE spent = 0;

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

-- Passwords, and people who sign in through a provider. A session is a row of `tokens`.

CREATE TABLE passwords (
    tenant TEXT NOT NULL,
    principal TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (tenant, principal),
    FOREIGN KEY (tenant, principal) REFERENCES principals (tenant, name)
);

CREATE TABLE oidc_identities (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    tenant TEXT NOT NULL,
    principal TEXT NOT NULL,
    PRIMARY KEY (issuer, subject),
    UNIQUE (tenant, principal),
    FOREIGN KEY (tenant, principal) REFERENCES principals (tenant, name)
);

-- Browsers that were sent to the provider, and have not come back yet.
CREATE TABLE oidc_trips (
    key_hash TEXT PRIMARY KEY,  -- of the state and the browser's cookie together
    nonce TEXT NOT NULL,
    verifier TEXT NOT NULL,
    next_page TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX oidc_trips_by_expiry ON oidc_trips (expires_at);

CREATE TABLE sign_in_attempts (
    key_hash TEXT PRIMARY KEY,  -- of a name, whether or not it exists, or of an address
    attempts INTEGER NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX sign_in_attempts_by_expiry ON sign_in_attempts (expires_at);

-- Notifications. Names only: a message is written from its operation when it is sent.

-- The latest thing that people should hear about an operation. It commits with that change.
CREATE TABLE notices (
    operation_id TEXT PRIMARY KEY REFERENCES operations (id),
    state TEXT NOT NULL,
    entered_at DOUBLE PRECISION NOT NULL,  -- when the operation entered that state
    stage TEXT NOT NULL,
    raised_at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX notices_due ON notices (due_at);

-- One notice for one recipient. It stays until the channel has taken it.
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    tenant TEXT NOT NULL,
    recipient TEXT NOT NULL,
    operation_id TEXT NOT NULL REFERENCES operations (id),
    state TEXT NOT NULL,
    entered_at DOUBLE PRECISION NOT NULL,
    stage TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    tries INTEGER NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    error TEXT
);
CREATE INDEX messages_due ON messages (channel, due_at);

-- Decisions that came in through a channel, kept for as long as a copy could be accepted.
CREATE TABLE relayed (
    id TEXT PRIMARY KEY,
    received_at DOUBLE PRECISION NOT NULL
);

-- For the pages of those who run the gate. A write that runs alone enters none of these.

CREATE INDEX operations_stopped ON operations (tenant, state, changed_at, id)
    WHERE state = 'held' OR state = 'unknown' OR state = 'mismatch' OR state = 'failed'
        OR state = 'refused';
CREATE INDEX operations_reviewed ON operations (tenant, created_at, id)
    WHERE requirement IS NOT NULL;
CREATE INDEX runs_by_opening ON runs (tenant, created_at) WHERE parent_id IS NULL;
CREATE INDEX principals_by_owner ON principals (tenant, owner) WHERE owner IS NOT NULL;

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

-- One row: how far retention has read the audit log for things to erase.
CREATE TABLE retention (through BIGINT NOT NULL);
INSERT INTO retention (through) VALUES (0);

CREATE TABLE erasures (
    id TEXT PRIMARY KEY,  -- of an operation or a run
    due_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX erasures_due ON erasures (due_at);

-- A call id that was taken for a retry of an earlier operation. The key covers the parties too.
CREATE TABLE retries (
    client_key TEXT PRIMARY KEY,
    operation_id TEXT NOT NULL REFERENCES operations (id)
);
