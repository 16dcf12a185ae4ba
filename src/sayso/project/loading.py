"""A project: settings, tools and policy, checked against each other before anything starts."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from sayso.audit.keyring import Keyring
from sayso.changes import catalog
from sayso.db.base import Store
from sayso.db.sqlite.store import SqliteStore
from sayso.node.runtime import Engine
from sayso.notify import channels
from sayso.notify.channels import Channels
from sayso.policy import rules
from sayso.policy.check.run import unconfirmed
from sayso.policy.compiled import Policy, compile_policy
from sayso.policy.settings import PolicySettings
from sayso.project import rulebooks
from sayso.project.files import is_there, read_text, validated
from sayso.project.includes import Files
from sayso.project.modules import load_toolsets
from sayso.project.settings import Settings
from sayso.tools.declaration import Declaration
from sayso.tools.toolset import Toolset, declarations
from sayso.values.errors import ConfigError, SaysoError, SettingError, did_you_mean

Config = str | os.PathLike[str] | Mapping[str, Any]
Locate = Callable[[Sequence[str | int]], str]  # a setting's place, as file:line


@dataclass(frozen=True)
class Project:
    settings: Settings
    tools: Mapping[str, Declaration]
    policy: Policy
    database: Path | str  # a SQLite file, or a PostgreSQL URL
    folder: Path
    config: Config
    channels: Channels | None

    @property
    def is_written_for_development(self) -> bool:
        """By its files alone. `settings.environment` also follows SAYSO_ENVIRONMENT."""
        return bool(self.policy.book and self.policy.book.is_development)

    def sound(self) -> "Project":
        """Itself, unless `sayso check` has an error for it."""
        if errors := [finding for finding in self.policy.findings if finding.blocks]:
            more = f"\n`sayso check` shows {len(errors) - 1} more." if errors[1:] else ""
            raise ConfigError(f"{errors[0]}{more}", code="unsound_policy")
        return self

    def tool(self, name: str, error: type[SaysoError]) -> Declaration:
        if name not in self.tools:
            raise error(f"The project has no tool named {name!r}.{did_you_mean(name, self.tools)}")
        return self.tools[name]

    def with_policy_read_again(self) -> "Project":
        """The tools stay as they were loaded: new code needs a new process."""
        with _read(self.config, self.folder) as (values, folder, locate):
            settings = settings_of(values)
            for name in Settings.model_fields:
                is_fixed = name == "tenant" or name not in PolicySettings.model_fields
                if is_fixed and getattr(settings, name) != getattr(self.settings, name):
                    raise SettingError((name,), "changes only when the gate is restarted.")
            policy = _policy(self.tools, values, settings, folder, locate)
        return replace(self, settings=settings, policy=policy)

    def with_policy_from(self, candidate: Path) -> "Project":
        """Each policy file in that folder takes the place of the project's own."""
        names = ("sayso.toml", "access.cedar", "review.cedar")
        if not (given := [name for name in names if is_there(candidate / name)]):
            raise ConfigError(f"{candidate}: is not a folder with one of {', '.join(names)}.")
        access, review = (
            _rules(candidate if f"{purpose}.cedar" in given else self.folder, purpose)
            for purpose in get_args(rules.Purpose)
        )
        config = candidate if "sayso.toml" in given else self.config
        with _read(config, self.folder, is_a_draft=True) as (values, _, locate):
            policy = compile_policy(
                self.tools, access, review, settings_of(values), self.folder, locate
            )
        return replace(self, policy=policy)

    def engine(self) -> Engine:
        settings = self.settings
        development = settings.environment == "development"
        return Engine(
            *(self._store(), self.tools, self.policy, settings.tenant, settings.release),
            development=development,
            timing=settings.notify.timing,
            changes={kind.name: kind for kind in catalog.KINDS},
            public_url=settings.server.public_url,
            observed_callers=frozenset(settings.observe.callers),
            keyring=Keyring(self.audit_key()),
        )

    def audit_key(self) -> Path | str:
        """Its file, or the name of the environment variable that holds it."""
        place = self.settings.audit.key
        if place is None:
            is_local = isinstance(self.database, Path)
            return (Path(self.database).parent if is_local else self.folder) / "audit.key"
        return _file(self.folder, place, ("audit", "key")) if isinstance(place, str) else place.env

    def _store(self) -> Store:
        if isinstance(self.database, Path):
            return SqliteStore(self.database)
        from sayso.db.postgres.store import PostgresStore  # the driver is slow to import

        return PostgresStore(self.database)


def load(
    config: Config,
    toolsets: Sequence[Toolset] = (),
    *,
    instead: Mapping[str, Any] | None = None,
    toolsets_of: Callable[[Path], list[Toolset]] | None = None,
    is_offline: bool = False,
) -> Project:
    """A mapping stands for a sayso.toml in the current directory.

    `instead` replaces settings once they are validated, and before any secret of theirs is read.
    `toolsets_of` takes the place of running each Python file afresh.
    Offline, as in CI, it needs neither the database's variable nor the secrets for notifications.
    """
    config = config if isinstance(config, Mapping) else Path(config).absolute()
    with _read(config, Path.cwd()) as (values, folder, locate):
        settings = settings_of(values).model_copy(update=instead)
        toolsets = [*toolsets, *_upstream_toolsets(settings, folder, locate)]
        for name in settings.toolsets:
            if not (folder / name).is_file():
                raise SettingError(("toolsets",), f"there is no file {name!r}.")
            toolsets += (toolsets_of or load_toolsets)(folder / name)
        tools = declarations([*toolsets, *_http_toolsets(settings, folder, locate)])
        for tool in tools.values():
            _ = tool.build  # now, while the source on disk is the source that was loaded
        policy = _policy(tools, values, settings, folder, locate)
        notify, home, address = settings.notify, settings.tenant, settings.server.public_url
        channels.check(notify, home, address)
        outward = None if is_offline else channels.configure(notify, home, address, folder)
        database = database_of(settings, folder, otherwise="sayso.db" if is_offline else "")
    return Project(settings, tools, policy, database, folder, config, outward)


@contextmanager
def _read(
    config: Config, otherwise: Path, *, is_a_draft: bool = False
) -> Iterator[tuple[Mapping[str, Any], Path, Locate]]:
    """The settings and their folder. An error in a setting leaves with its line.

    A draft need not have its own copy of each file that it includes.
    """
    if isinstance(config, Mapping):
        yield Files().with_included(config, [otherwise]), otherwise, lambda setting: "sayso.toml"
        return
    path = Path(config) / "sayso.toml" if Path(config).is_dir() else Path(config)
    if not is_there(path):
        raise ConfigError(f"{path}: there is no such file. {_where_else(path)}")
    if path.suffix in (".py", ".cedar", ".db"):
        raise ConfigError(f"{path}: is not the project's settings. Name its sayso.toml.")
    with Files() as files:
        values = files.parse(path.name, read_text(path))
        folders = [path.parent, otherwise] if is_a_draft else [path.parent]
        yield files.with_included(values, folders), path.parent, files.locate


def _where_else(path: Path) -> str:
    """Someone in the wrong folder must not be told to make a second project."""
    folder = path.absolute().parent
    with suppress(OSError):
        above = (each / "sayso.toml" for each in (folder, *folder.parents))
        for near in chain(above, sorted(folder.glob("*/sayso.toml"))):
            if near.is_file():
                return f"There is a project in {near.parent}. Go there, or name it with --config."
    return "`sayso init` makes a project."


def _policy(
    tools: Mapping[str, Declaration],
    values: Mapping[str, Any],
    settings: Settings,
    folder: Path,
    locate: Locate,
) -> Policy:
    # Each file is read once, so that what is stored and accepted is what was compiled.
    cedar = {name: _text(folder / name) for name in ("access.cedar", "review.cedar")}
    access = rules.parse(cedar["access.cedar"], "access.cedar", "access")
    review = rules.parse(cedar["review.cedar"], "review.cedar", "review")
    policy = compile_policy(tools, access, review, settings, folder, locate)
    book = rulebooks.gather(cedar, values, settings, tools, policy)
    return replace(policy, book=book, findings=[*policy.findings, *unconfirmed(tools, folder)])


def _upstream_toolsets(settings: Settings, folder: Path, locate: Locate) -> list[Toolset]:
    if not settings.upstreams:
        return []
    from sayso.connectors.mcp.declare import UpstreamTools  # slow to import

    return [UpstreamTools(name, each, folder, locate) for name, each in settings.upstreams.items()]


def _http_toolsets(settings: Settings, folder: Path, locate: Locate) -> list[Toolset]:
    if not settings.http:
        return []
    from sayso.connectors.http.declare import toolset_of  # its client is slow to import

    return [toolset_of(name, each, locate, folder) for name, each in settings.http.items()]


@contextmanager
def settings_in(config: Path) -> Iterator[tuple[Settings, Path, Locate]]:
    """The settings alone, for a project whose tools may not load as it is."""
    with _read(config.absolute(), Path.cwd()) as (values, folder, locate):
        yield settings_of(values), folder, locate


def settings_of(values: Mapping[str, Any]) -> Settings:
    forms = {
        "database": 'a file, a PostgreSQL URL or { env = "NAME" }',
        "audit.key": 'a file or { env = "NAME" }',
    }
    settings = validated(Settings, values, "setting", forms)
    # So that the very files that go to production can be run and drilled elsewhere.
    match os.environ.get("SAYSO_ENVIRONMENT", "").strip():
        case "":
            return settings
        case "development":
            return settings.model_copy(update={"environment": "development"})
    raise ConfigError(
        'SAYSO_ENVIRONMENT can only be "development". For production leave it unset, and leave'
        " `environment` out of sayso.toml."
    )


def _rules(folder: Path, purpose: rules.Purpose) -> list[rules.Rule]:
    path = folder / f"{purpose}.cedar"
    return rules.parse(_text(path), path.name, purpose)


def _text(path: Path) -> str:
    return read_text(path) if is_there(path) else ""


def database_of(settings: Settings, folder: Path, otherwise: str = "") -> Path | str:
    place = settings.database
    if not isinstance(place, str):
        # An environment file with CRLF leaves a return, which would name another database.
        variable, place = place.env, os.environ.get(place.env, "").strip() or otherwise
        if not place:
            raise SettingError(("database",), f"the environment variable {variable} is not set.")
    if place.startswith(("postgresql://", "postgres://")):
        return place
    if "://" in place or place == ":memory:" or "\0" in place:
        raise SettingError(("database",), "must be the path of a file, or a postgresql:// URL.")
    return _file(folder, place, ("database",))


def _file(folder: Path, given: str, setting: tuple[str, ...]) -> Path:
    try:
        return folder / Path(given).expanduser()
    except RuntimeError:
        raise SettingError(setting, f"{Path(given).parts[0]} names no home folder.") from None
