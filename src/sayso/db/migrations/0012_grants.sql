-- The operation whose approval a grant rests on. NULL for a grant that was made by itself.
ALTER TABLE grants ADD COLUMN operation_id TEXT;
