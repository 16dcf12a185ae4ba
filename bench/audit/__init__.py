"""What sealing, exporting and verifying a long audit log cost."""
