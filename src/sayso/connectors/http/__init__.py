"""Tools for an HTTP service, declared in the `[http.NAME]` tables of sayso.toml."""

__all__: list[str] = []
