"""The `sayso` command: what all commands share here, and the commands in `remote` and `host`."""
