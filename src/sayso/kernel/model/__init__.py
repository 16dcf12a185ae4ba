"""What the kernel decides about: operations, their proposals, people, approvals and runs."""
