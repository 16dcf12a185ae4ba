"""Delivers the outbox by mail, webhook and Slack. It never decides."""
