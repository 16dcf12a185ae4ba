-- The token that made the call. NULL for a call that was stored in an earlier format.
ALTER TABLE operations ADD COLUMN token_id TEXT;
