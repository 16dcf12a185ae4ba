"""Tools that are declared in the `[http.NAME]` tables of sayso.toml. It has no Python interface."""

__all__: list[str] = []
