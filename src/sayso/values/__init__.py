"""Amounts, canonical documents, reasons and the other values that every package shares."""
