"""The [sign_in] section of sayso.toml."""

from sayso.policy.settings import Section


class SignInSettings(Section):
    pass
