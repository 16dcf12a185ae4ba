"""Faults: an independent checker, and a seeded simulation of the engine."""
