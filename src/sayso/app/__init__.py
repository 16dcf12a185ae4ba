"""Internal. Configuration and wiring; import `Gate` from `sayso`."""
