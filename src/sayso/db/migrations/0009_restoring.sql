-- A reconciliation is kept among the halts, which every claim reads anyway. It stops nothing:
-- while it is in force, every write needs review.
ALTER TABLE halts ADD COLUMN kind TEXT NOT NULL DEFAULT 'halt';
