"""Internal. How tools are declared; the public names are exported by `sayso`."""
