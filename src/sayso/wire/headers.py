"""The headers that tie a write, at its receiver, to an operation."""

OPERATION_HEADER = "Sayso-Operation"
VERSION_HEADER = "Sayso-Expected-Version"
