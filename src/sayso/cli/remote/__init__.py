"""Commands that talk to a running gate over HTTP, as the holder of SAYSO_TOKEN."""
