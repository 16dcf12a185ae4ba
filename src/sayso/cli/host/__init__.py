"""Commands for the gate's own host. They work on the project's files, and need no token."""
