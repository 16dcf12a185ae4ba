"""Read a project's files and wire up its gate. Import `Gate` from `sayso`."""
