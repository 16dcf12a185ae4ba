"""Replay AgentDojo through the gate, as an agent that always obeys the injection."""
