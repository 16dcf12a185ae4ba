-- What rests on a token's word, and so is in doubt once that token is revoked.
CREATE TABLE token_uses (
    token_id TEXT NOT NULL,
    made TEXT NOT NULL,  -- the id of a run, a run's token, a grant, or an approved operation
    PRIMARY KEY (token_id, made)
);
CREATE INDEX token_uses_by_made ON token_uses (made);
