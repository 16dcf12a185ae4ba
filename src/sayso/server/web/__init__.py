"""What every page shares: the visit, its guards, the layout and the styles."""
