-- A call id that was taken for a retry of an earlier operation. The key covers the parties too.
CREATE TABLE retries (
    client_key TEXT PRIMARY KEY,
    operation_id TEXT NOT NULL REFERENCES operations (id)
);
