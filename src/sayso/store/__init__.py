"""Internal. Plain SQL on SQLite or PostgreSQL. A transaction is a plain function of a `Tx`."""
