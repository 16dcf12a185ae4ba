"""The policy lab and the ladder: small stories, run on real gates in a sandbox."""
