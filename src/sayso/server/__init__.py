"""The ways in over HTTP. They translate, and never decide."""
