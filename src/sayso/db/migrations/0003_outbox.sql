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
