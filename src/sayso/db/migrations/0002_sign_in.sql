-- Passwords, and people who sign in through a provider. A session is a row of `tokens`.

-- What the provider's groups gave at the last sign-in, and when that stops counting.
ALTER TABLE principals ADD COLUMN group_roles TEXT NOT NULL DEFAULT '';
ALTER TABLE principals ADD COLUMN groups_expire_at DOUBLE PRECISION NOT NULL DEFAULT 0;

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
