"""`sayso check`: find the yeses that an agent or an outsider could write."""
