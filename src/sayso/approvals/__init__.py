"""People decide what waits for them, and end what the gate cannot."""
