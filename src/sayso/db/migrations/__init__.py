"""One script for each format, and the steps that the two databases cannot do in the same SQL."""
