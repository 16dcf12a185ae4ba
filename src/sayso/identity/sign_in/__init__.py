"""How a person gets a browser session: with a password, or through a provider."""
