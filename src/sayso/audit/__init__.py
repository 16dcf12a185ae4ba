"""The audit log: its entries, their sealing and keys, proofs, receipts and retention."""
