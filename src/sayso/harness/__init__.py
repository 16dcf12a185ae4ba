"""What drills and the test kit share: a real gate around one tool, and steps to try it with."""
