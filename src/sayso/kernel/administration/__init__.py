"""Who must agree to a change of the gate itself, such as a new role or new rules."""
