"""Sources as they usually are, tools as a newcomer declares them, and an agent that rewords."""
