"""Slack: messages out, and the clicks on their buttons in."""
