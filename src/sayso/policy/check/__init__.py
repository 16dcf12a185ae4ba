"""`sayso check`: find where an agent or an outsider could supply its own approval."""
