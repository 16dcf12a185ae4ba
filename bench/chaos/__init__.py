"""Real processes under load, killed, paused, and robbed of their database and their disk."""
