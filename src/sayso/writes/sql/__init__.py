"""The tables of operations, and of what their claims and readings leave behind."""
