"""Runs of agent work: their grants, and their memory of where values came from."""
