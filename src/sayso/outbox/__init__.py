"""Which changes people should hear of, and who. `notify` delivers the messages."""
