"""SQLite and PostgreSQL behind one interface, with migrations and whole-database dumps."""
