"""Internal. The `sayso` command."""
