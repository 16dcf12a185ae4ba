"""What `sayso doctor` looks at. Nothing here writes, migrates, sends a message or runs a tool."""
