"""What a plan adds to its steps: their turns, the records they share, and how it ends."""
