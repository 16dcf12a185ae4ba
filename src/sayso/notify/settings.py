"""The [notify] section of sayso.toml."""

from sayso.policy.settings import Section


class NotifySettings(Section):
    pass
