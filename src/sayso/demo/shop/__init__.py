"""A small HTTP service with a ledger of its own. It stands for the user's real system."""
