"""Keep the demo out of production."""

from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.values.errors import ConfigError

# Only the demo enrols all of these. Principals are never deleted, so its database stays known.
_CAST = (("shop", "clerk"), ("shop", "second-reviewer"), ("other-shop", "other-agent"))

DATABASE = (
    "This is the demo's database. Its administrator and reviewers are sample people, whose tokens"
    " lie in plain files and whom anyone on this machine could sign in as."
)
NEW_DATABASE = "Set `database` to a new one, and run `sayso bootstrap NAME`."


def is_demo_database(tx: Tx) -> bool:
    return all(principals_sql.principal(tx, tenant, name) for tenant, name in _CAST)


def require_real_database(tx: Tx) -> None:
    if is_demo_database(tx):
        refuse(f"{DATABASE} {NEW_DATABASE}")


def refuse(why: str) -> None:
    raise ConfigError(f"Production refuses the demo. {why}", code="demo_in_production")
