-- Plans and undos.
CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    title TEXT NOT NULL,
    on_failure TEXT NOT NULL CHECK (on_failure IN ('stop', 'continue', 'undo')),
    created_at DOUBLE PRECISION NOT NULL,
    changed_at DOUBLE PRECISION NOT NULL,
    phase TEXT NOT NULL,
    is_undoing INTEGER NOT NULL DEFAULT 0,
    keeps_its_work INTEGER NOT NULL DEFAULT 0,
    asking TEXT,
    due_at DOUBLE PRECISION,
    call_key TEXT NOT NULL,  -- equal for the same steps by the same parties
    client_key TEXT UNIQUE
);
CREATE INDEX plans_by_call ON plans (call_key, id);
CREATE INDEX plans_due ON plans (due_at) WHERE due_at IS NOT NULL;
-- A step is an operation. A write outside any plan enters none of these indexes.
ALTER TABLE operations ADD COLUMN plan_id TEXT REFERENCES plans (id);
ALTER TABLE operations ADD COLUMN position INTEGER;
ALTER TABLE operations ADD COLUMN progress TEXT;
ALTER TABLE operations ADD COLUMN step TEXT;
CREATE INDEX steps_by_progress ON operations (plan_id, progress, position) WHERE plan_id IS NOT NULL;
CREATE INDEX steps_by_subject ON operations (plan_id, subject, position) WHERE plan_id IS NOT NULL;
ALTER TABLE operations ADD COLUMN undoes TEXT;
ALTER TABLE operations ADD COLUMN undo_id TEXT;
ALTER TABLE operations ADD COLUMN undone_at DOUBLE PRECISION;
CREATE INDEX operations_undoing ON operations (undoes) WHERE undoes IS NOT NULL;


-- Deputies.

CREATE TABLE deputies (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    deputy TEXT NOT NULL CHECK (deputy <> reviewer),
    starts_at DOUBLE PRECISION NOT NULL,
    ends_at DOUBLE PRECISION NOT NULL,
    revoked_at DOUBLE PRECISION,
    FOREIGN KEY (tenant, reviewer) REFERENCES principals (tenant, name),
    FOREIGN KEY (tenant, deputy) REFERENCES principals (tenant, name)
);
CREATE INDEX deputies_by_end ON deputies (tenant, ends_at);

-- The end of their last period as a deputy, so that nobody else's requests look for one.
ALTER TABLE principals ADD COLUMN deputy_until DOUBLE PRECISION NOT NULL DEFAULT 0;

ALTER TABLE approvals ADD COLUMN stage INTEGER NOT NULL DEFAULT 1;
ALTER TABLE approvals ADD COLUMN escalated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN on_behalf_of TEXT;
ALTER TABLE approvals ADD COLUMN appointment TEXT;


-- When fields were last changed.

-- A row for each write to a field that a rule asks about. The record is named by a digest of its
-- tenant and id, so retention leaves these alone.
CREATE TABLE field_changes (
    operation_id TEXT NOT NULL,
    field TEXT NOT NULL,
    record_key TEXT NOT NULL,
    began_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (operation_id, field, record_key)
);
CREATE INDEX field_changes_by_record ON field_changes (record_key, field, ended_at);

-- The opening of the window that its write was held for. Its validity counts from then.
ALTER TABLE approvals ADD COLUMN renewed_for DOUBLE PRECISION;


-- Later messages of a run.
ALTER TABLE runs ADD COLUMN messages TEXT;


-- The sweep.

-- News that is about no single operation, until it has been addressed to its recipients.
CREATE TABLE announcements (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, announcement TEXT NOT NULL);

-- A message now tells of an operation or carries an announcement. SQLite cannot drop NOT NULL.
CREATE TABLE former_messages AS SELECT * FROM messages;
DROP TABLE messages;
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    tenant TEXT NOT NULL,
    recipient TEXT NOT NULL,
    operation_id TEXT REFERENCES operations (id),
    state TEXT NOT NULL,
    entered_at DOUBLE PRECISION NOT NULL,
    stage TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    tries INTEGER NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    error TEXT,
    announcement TEXT
);
INSERT INTO messages SELECT *, NULL FROM former_messages;
DROP TABLE former_messages;
CREATE INDEX messages_due ON messages (channel, due_at);

-- A list goes by the name of the first tool that writes to it.
CREATE TABLE sweep_schedules (
    list_name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    tools TEXT NOT NULL,
    owners TEXT NOT NULL,
    begins_at DOUBLE PRECISION NOT NULL,
    swept_until DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    failures INTEGER NOT NULL,
    problem TEXT,
    told_until DOUBLE PRECISION NOT NULL
);

CREATE TABLE sweeps (
    id TEXT PRIMARY KEY,
    list_name TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    until DOUBLE PRECISION NOT NULL,
    asked_by TEXT,
    started_at DOUBLE PRECISION,
    ended_at DOUBLE PRECISION,
    lease_until DOUBLE PRECISION,
    listed BIGINT NOT NULL,
    matched BIGINT NOT NULL,
    by_staff BIGINT NOT NULL,
    problem TEXT
);
CREATE INDEX sweeps_unfinished ON sweeps (list_name, id) WHERE ended_at IS NULL;

-- One row for each item that a source lists. It has `content` only during a sweep.
CREATE TABLE swept_items (
    list_name TEXT NOT NULL,
    id TEXT NOT NULL,
    made_at DOUBLE PRECISION NOT NULL,
    made_by TEXT,
    status TEXT NOT NULL,
    tenant TEXT,
    operation_id TEXT,
    digest TEXT NOT NULL,
    likeness TEXT NOT NULL,
    amount TEXT,
    currency TEXT,
    first_seen_at DOUBLE PRECISION NOT NULL,
    seen_in TEXT NOT NULL,
    counted_at DOUBLE PRECISION NOT NULL,
    verdict TEXT NOT NULL,
    detail TEXT NOT NULL,
    sent_amount TEXT,
    sent_currency TEXT,
    content TEXT,
    PRIMARY KEY (list_name, id)
);
CREATE INDEX swept_items_by_time ON swept_items (list_name, counted_at);
CREATE INDEX swept_items_by_operation ON swept_items (list_name, operation_id)
    WHERE operation_id IS NOT NULL;
CREATE INDEX swept_items_in_hand ON swept_items (list_name, likeness, made_at)
    WHERE content IS NOT NULL;

CREATE TABLE sweep_findings (
    id TEXT PRIMARY KEY,
    list_name TEXT NOT NULL,
    kind TEXT NOT NULL,
    tenant TEXT NOT NULL,
    item_id TEXT,
    operation_id TEXT,
    made_at DOUBLE PRECISION NOT NULL,
    made_by TEXT,
    amount TEXT,
    currency TEXT,
    digest TEXT NOT NULL,
    detail TEXT NOT NULL,
    seen_in TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    found_at DOUBLE PRECISION NOT NULL,
    gone_at DOUBLE PRECISION,
    closed_at DOUBLE PRECISION,
    explained_by TEXT,
    explanation TEXT,
    content TEXT
);
CREATE INDEX sweep_findings_by_time ON sweep_findings (list_name, made_at, id);
CREATE INDEX sweep_findings_open ON sweep_findings (list_name, found_at) WHERE closed_at IS NULL;
CREATE INDEX sweep_findings_to_erase ON sweep_findings (closed_at)
    WHERE closed_at IS NOT NULL AND content IS NOT NULL;

-- From the last operation that the database had when a node began to use it, until that moment.
CREATE TABLE sweep_gaps (until DOUBLE PRECISION PRIMARY KEY, since DOUBLE PRECISION NOT NULL);


-- Accepted rules.

-- The rules that were adopted or accepted, in order. The last ones hold.
CREATE TABLE rulebooks (
    number INTEGER PRIMARY KEY,
    digest TEXT NOT NULL,
    content TEXT NOT NULL,  -- the Cedar files, the settings that give authority, owners and keys
    accepted_at DOUBLE PRECISION NOT NULL
);

-- The rules of the latest accepted release, until a node starts or reloads with them.
CREATE TABLE rulebooks_ahead (
    digest TEXT PRIMARY KEY,
    follows INTEGER NOT NULL,  -- the number of the rules that held when these were accepted
    operation_id TEXT NOT NULL,
    accepted_by TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);


-- Changes of authority.

ALTER TABLE operations ADD COLUMN barred TEXT;
ALTER TABLE operations ADD COLUMN credential TEXT;
ALTER TABLE approvals ADD COLUMN credential TEXT;

ALTER TABLE tokens ADD COLUMN issued_by TEXT;
-- Everyone who had a hand in making it, each as tenant/name.
ALTER TABLE tokens ADD COLUMN issuers TEXT NOT NULL DEFAULT '';
CALL fill_issuers;
UPDATE tokens SET issued_by = principal WHERE purpose = 'session';
UPDATE tokens SET issued_by = (SELECT opened_by FROM runs WHERE runs.id = run_id),
    issuers = tenant || '/' || (SELECT opened_by FROM runs WHERE runs.id = run_id)
    WHERE run_id IS NOT NULL AND revoked_at IS NULL;

ALTER TABLE principals ADD COLUMN sponsors TEXT NOT NULL DEFAULT '';
ALTER TABLE principals ADD COLUMN inviters TEXT NOT NULL DEFAULT '';
ALTER TABLE principals ADD COLUMN may_invite TEXT;

-- A role that someone lost, or had when they were disabled, and who may have been behind that.
CREATE TABLE removals (
    id {serial},
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    hands TEXT NOT NULL,
    removed_at DOUBLE PRECISION NOT NULL
);

-- Tokens from the gate's host that the inbox warns of.
CREATE TABLE host_tokens (
    token_id TEXT PRIMARY KEY REFERENCES tokens (id),
    tenant TEXT NOT NULL,
    is_new_person INTEGER NOT NULL
);


-- Passkeys.

-- A removed one stays, because old signatures name it.
CREATE TABLE passkeys (
    fingerprint TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    person TEXT NOT NULL,
    gate TEXT NOT NULL,
    public_key TEXT NOT NULL,
    credential_id TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    sign_count BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    confirmed_at DOUBLE PRECISION,
    removed_at DOUBLE PRECISION,
    operation_id TEXT,
    FOREIGN KEY (tenant, person) REFERENCES principals (tenant, name)
);
CREATE INDEX passkeys_by_person ON passkeys (tenant, person);

CREATE TABLE passkey_challenges (
    key_hash TEXT PRIMARY KEY,  -- of the challenge, its purpose and the browser together
    statement TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX passkey_challenges_by_expiry ON passkey_challenges (expires_at);

ALTER TABLE approvals ADD COLUMN signature TEXT;


-- The inbox's forms. Only the browser has the keys to `answer` and `fields`.

CREATE TABLE sent_forms (
    copy_key TEXT PRIMARY KEY,  -- equal when one form is sent twice with the same contents
    like_key TEXT NOT NULL,  -- equal too if its page was loaded afresh in between
    browser TEXT NOT NULL,
    sent_at DOUBLE PRECISION NOT NULL,
    answer TEXT,  -- NULL while it is being carried out
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX sent_forms_by_browser ON sent_forms (browser, sent_at);
CREATE INDEX sent_forms_by_expiry ON sent_forms (expires_at);

-- What was typed into a form that came after its session had ended.
CREATE TABLE kept_forms (
    key_hash TEXT PRIMARY KEY,  -- of the browser and the page together
    session_id TEXT NOT NULL,
    fields TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);


-- A write that ended badly, and that a person has taken off Needs attention.
CREATE TABLE closed_items (
    operation_id TEXT PRIMARY KEY REFERENCES operations (id),
    closed_by TEXT NOT NULL,
    closed_at DOUBLE PRECISION NOT NULL,
    note TEXT
);

-- Each held write in brief, so that what a halt holds is added up without reading operations.
CREATE TABLE held_writes (
    operation_id TEXT PRIMARY KEY REFERENCES operations (id),
    tenant TEXT NOT NULL,
    tool TEXT NOT NULL,
    build TEXT,
    parties TEXT NOT NULL,  -- names, each with a space on either side
    currency TEXT,
    units BIGINT  -- NULL if an earlier release held it
);
CREATE INDEX held_writes_by_kind ON held_writes (tenant, tool, build, parties, currency, units);
CREATE INDEX held_writes_in_order ON held_writes (tenant, operation_id);
CREATE INDEX held_writes_of_a_tool ON held_writes (tenant, tool, operation_id);
INSERT INTO held_writes (operation_id, tenant, tool, parties)
    SELECT id, tenant, tool, ' ' || caller || ' ' || initiator || ' '
        || REPLACE(REPLACE(COALESCE(delegators, ''), '"', ' '), ',', '')
    FROM operations WHERE state = 'held';
CREATE INDEX halts_lifted ON halts (lifted_at) WHERE lifted_at IS NOT NULL;


-- Each agent's share.

ALTER TABLE queue ADD COLUMN caller TEXT NOT NULL DEFAULT '';
UPDATE queue SET caller = (SELECT caller FROM operations WHERE operations.id = operation_id);
-- A large proposal without its long arguments, so that the queue need not read them.
ALTER TABLE queue ADD COLUMN abridged {bytes};
CREATE INDEX queue_by_caller ON queue (tenant, seat, caller, expires_at, operation_id, tool, requester);
CREATE INDEX operations_unsent ON operations (tenant, caller, length(body))
    WHERE state = 'pending' OR state = 'held' OR state = 'ready';
-- So that a halt lists what is being sent without reading its rows.
DROP INDEX operations_by_state;
CREATE INDEX operations_by_state
    ON operations (state, tenant, id, is_write, tool, caller, initiator, delegators);
-- Open outcomes with a send that was not acknowledged. A halt lists them, and reads no others.
CREATE INDEX operations_unanswered ON operations (state, is_write, tenant) WHERE state = 'unknown'
    AND REPLACE(sends, '"outcome":"acknowledged"', '') LIKE '%"outcome":%';

-- Entra ID gives a person another subject in each application, and this id in all of them.
ALTER TABLE oidc_identities ADD COLUMN directory_id TEXT;
CREATE UNIQUE INDEX oidc_identities_by_directory_id ON oidc_identities (issuer, directory_id);

-- Notifications that were given up on.
CREATE TABLE lost_messages (
    channel TEXT NOT NULL,
    tenant TEXT NOT NULL,
    messages INTEGER NOT NULL,
    cause TEXT NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    told_at DOUBLE PRECISION NOT NULL,  -- when administrators last heard of it
    gone TEXT,  -- the hash of a webhook's URL that answered 410
    PRIMARY KEY (channel, tenant)
);


-- Finding things again. A write that runs alone enters none of these.

-- With IN, SQLite would build a table of the three events for every entry that is added.
CREATE INDEX audit_decisions ON audit (tenant, actor, id)
    WHERE actor IS NOT NULL AND (event = 'approved' OR event = 'refused' OR event = 'withdrawn');
CREATE INDEX approvals_by_grant ON approvals (approver, operation_id) WHERE kind = 'grant';
CREATE INDEX grants_by_end ON grants (expires_at, id);
CREATE INDEX plans_by_tenant ON plans (tenant, id);


-- Calls that an agent made by itself and reported. No arguments are kept.

CREATE TABLE observed (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    would TEXT,  -- NULL if it could not be judged
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    calls BIGINT NOT NULL,  -- more than 1 for a count of calls that were never reported
    currency TEXT,
    units BIGINT,
    is_firm INTEGER NOT NULL,
    observed_at DOUBLE PRECISION NOT NULL,
    intent_call TEXT,
    intent_effect TEXT,
    intent_near TEXT,
    intent_core TEXT,
    subject TEXT
);
CREATE INDEX observed_by_time ON observed (observed_at);
CREATE INDEX observed_by_intent ON observed (intent_core, observed_at);
CREATE INDEX observed_by_subject ON observed (subject, observed_at);
CREATE TABLE observed_uses (
    operation_id TEXT NOT NULL REFERENCES observed (id),
    bucket TEXT NOT NULL,
    tool TEXT NOT NULL,
    currency TEXT,
    units BIGINT NOT NULL,
    reserved_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (operation_id, bucket)
);
CREATE INDEX observed_uses_by_bucket ON observed_uses (bucket, reserved_at);
