"""The hosts that traffic reaches without leaving the machine."""

LOOPBACK = ("127.0.0.1", "localhost", "::1")
