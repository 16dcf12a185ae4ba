"""The pages for owners, administrators and investigators."""
