"""Internal. A sample shop behind a gate."""
