"""What pages and lists read. Nothing here changes an operation."""
