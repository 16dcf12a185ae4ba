"""Add a document's tools to a project, and bring them up to date. No gate need be running.

`openapi/NAME.toml` is the user's to edit. `openapi/NAME.json` keeps what was written there, which
is how an edit is told from a change in the document.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from sayso.connectors.http.declare import toolset_of
from sayso.project import includes, loading
from sayso.project.files import is_there, read_text
from sayso.project.openapi import layout, merging, service
from sayso.project.openapi.document import Api
from sayso.project.openapi.drafts import Choices, Draft, Drafts
from sayso.project.settings import Settings
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, Conflict, InvalidInput, NotFound, SettingError
from sayso.values.text import saved


class Pin(BaseModel):
    choices: Choices
    blocks: dict[str, list[str]]  # in lines, so that version control shows what changed

    @classmethod
    def of(cls, choices: Choices, blocks: Mapping[str, str]) -> "Pin":
        return cls(choices=choices, blocks={n: it.rstrip().split("\n") for n, it in blocks.items()})

    @property
    def data(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


@dataclass(frozen=True)
class Added:
    file: str
    drafts: list[Draft]
    variables: list[str]  # that its credentials are read from
    notes: list[str]


@dataclass(frozen=True)
class Update:
    changes: list[merging.Change]
    files: dict[Path, bytes]


def add(config: Path, name: str, api: Api, given: Document, choices: Choices) -> Added:
    """`given` has the service's `url`, and any `headers` that the user has typed."""
    path = _settings_file(config)
    _check_names(name, given, choices)
    before = read_text(path) if is_there(path) else ""
    file, pin = f"openapi/{name}.toml", _pin_file(path, name)
    if name in _settings(path, before).http:
        advice = f"For a newer document, run: sayso openapi update {name} SPEC"
        raise Conflict(f"{path.name} has a service named {name} already. {advice}")
    if taken := [each for each in (path.parent / file, pin) if os.path.lexists(each)]:
        raise Conflict(f"{taken[0]} exists already, so nothing was written.", code="exists")

    table, notes = _service_table(api, name, given, choices.owner)
    headers = [it.lower() for it in table.get("headers", ())]
    choices = choices.model_copy(update={"headers": headers})
    drafts = _drafted(api, name, choices)
    drafts.check_choices(choices)
    _check_tools_are_new(path, {it.name for it in drafts.all if it.kind != "left out"}, name)
    table |= drafts.about_replies
    blocks = drafts.blocks()
    text = _heading(drafts.title, name) + "".join(blocks.values())
    lines = [*layout.comment(*notes), *layout.table(("http", name), table | {"include": file})]
    gap = "" if not before else "\n" if before.endswith("\n") else "\n\n"  # one blank line
    section = gap + "\n".join(lines) + "\n"
    _settings(path, before + section, name, file, text)

    present = path.read_bytes() if path.exists() else b""
    section = section.replace("\n", "\r\n") if b"\r" in present else section
    settings = present + saved.encode_like(present, section)
    # sayso.toml comes last: until it is in place, the project is as it was.
    write({path.parent / file: text.encode(), pin: Pin.of(choices, blocks).data, path: settings})
    return Added(file, drafts.all, service.variables(table), notes)


def compare(config: Path, name: str, api: Api, more: Choices | None = None) -> Update:
    """The operations, tags and money in `more` are added to those that were chosen before."""
    more = more or Choices(owner="", callers=[])
    path = _settings_file(config)
    with loading.settings_in(path) as (present, _, _):
        file = present.http[name].include if name in present.http else None
    if not (file and (pin_file := _pin_file(path, name)).is_file()):
        raise NotFound(f"The project has no service named {name!r} that came from a document.")
    try:
        pin = Pin.model_validate_json(read_text(pin_file, 2 * includes.MOST_BYTES))
    except ValidationError:
        raise ConfigError(
            f"{pin_file.name}: is damaged. Restore it from version control."
        ) from None
    choices = pin.choices
    if choices.only or choices.tags:
        choices.only, choices.tags = choices.only + more.only, choices.tags + more.tags
    named = (*more.money, *more.cents)  # a name may move from one unit to the other
    choices.money = [it for it in choices.money if it not in named] + more.money
    choices.cents = [it for it in choices.cents if it not in named] + more.cents
    choices.currency = more.currency or choices.currency
    drafts = _drafted(api, name, choices)
    drafts.check_choices(more)
    old, new = {title: "\n".join(each) for title, each in pin.blocks.items()}, drafts.blocks()
    text, changes = merging.merge(old, new, read_text(path.parent / file, includes.MOST_BYTES))
    if changes:
        try:
            _check_loads(path, present, name, file, text)
        except ConfigError as error:
            raise ConfigError(f"With these changes the project would not load. {error}") from None
    return Update(changes, {path.parent / file: text.encode(), pin_file: Pin.of(choices, new).data})


def _settings_file(config: Path) -> Path:
    return config / "sayso.toml" if config.is_dir() or not config.suffix else config


def _pin_file(settings: Path, name: str) -> Path:
    return settings.parent / "openapi" / f"{name}.json"


def _check_names(name: str, given: Document, choices: Choices) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise InvalidInput("must be up to 40 lower-case letters, digits, _ or -.", field="NAME")
    if not re.fullmatch(r"[A-Za-z0-9_-]{0,30}", choices.prefix):
        raise InvalidInput("must be up to 30 ASCII letters, digits, _ or -.", field="--prefix")
    try:
        table = given | {"owner": choices.owner, "optional_credentials": True}
        own = loading.settings_of(
            {"http": {name: table}, "tools": {name: {"callers": choices.callers}}}
        )
        if own.http[name].url.env is None:
            toolset_of(name, own.http[name])
    except SettingError as error:
        raise InvalidInput(
            error.message, field=f"--{error.path[2]}".replace("headers", "header")
        ) from None


def _service_table(api: Api, name: str, given: Document, owner: str) -> tuple[Document, list[str]]:
    url, notes = given["url"], list[str]()
    if isinstance(url, str):
        url, notes = service.address(api, url)
    signing_in: Document = {"headers": given["headers"]} if given.get("headers") else {}
    if not service.variables(signing_in):
        found, problems = service.credentials(api, name, url if isinstance(url, str) else "")
        headers = found.get("headers", {}) | signing_in.get("headers", {})
        signing_in, notes = found | ({"headers": headers} if headers else {}), notes + problems
    if unset := [each for each in service.variables(signing_in) if not os.environ.get(each)]:
        signing_in["optional_credentials"] = True
        notes.append(
            f"Until you set {' and '.join(unset)}, requests go without credentials. Then remove"
            " optional_credentials, so that the gate does not start without them."
        )
    return {"url": url, "owner": owner, **signing_in}, notes


def _drafted(api: Api, name: str, choices: Choices) -> Drafts:
    if both := sorted({*choices.money} & {*choices.cents}):
        raise InvalidInput(f"{both[0]} is given to --money too.", field="--cents")
    drafts = Drafts(api, name, choices)
    if drafts.all and all(each.kind == "left out" for each in drafts.all):
        first = drafts.all[0]
        raise InvalidInput(
            f"{api.name}: no operation can be used. {first.request}: {first.said[0]}"
        )
    if not (drafts.all or choices.only or choices.tags):
        raise InvalidInput(f"{api.name}: paths: it has no operations.")
    return drafts


def _check_tools_are_new(path: Path, names: set[str], name: str) -> None:
    """By the project's settings alone, where it does not load here, as for want of a secret."""
    if not path.exists():
        return
    with loading.settings_in(path) as (present, _, _):
        by_service = {n: {*it.reads, *it.writes} for n, it in present.http.items()}
    own, taken = by_service.pop(name, set()), {it for each in by_service.values() for it in each}
    if present.toolsets or present.upstreams:
        with suppress(ConfigError):
            taken |= loading.load(path).tools.keys() - own
    if shared := sorted(names & taken):
        advice = "Rename that one." if own else f"Pass --prefix {name}_"
        raise Conflict(f"The project has a tool named {shared[0]} already. {advice}")


def _settings(path: Path, text: str, *included: str) -> Settings:
    """As they would be read back. `included` is a service, the name of its file, and its text."""
    with includes.Files() as files:
        values = files.parse(path.name, text)
        return loading.settings_of(files.joined(values, *included) if included else values)


def _check_loads(path: Path, present: Settings, name: str, file: str, text: str) -> None:
    """As far as that can be told without the service's secrets."""
    with includes.Files() as files:
        values = files.joined(files.parse(path.name, read_text(path)), name, file, text)
        table = values["http"][name]
        kept = {key: table[key] for key in (*includes.SECTIONS, "currency") if key in table}
        bare = {"url": "http://service.invalid", "owner": table["owner"], **kept}
        declared = loading.settings_of({"http": {name: bare}}).http[name]
        toolset_of(name, declared, files.locate)
    before = {*present.http[name].reads, *present.http[name].writes}
    after = {*declared.reads, *declared.writes}
    limited = [tool for each in present.limits for tool in each.tools]
    limited += [tool for each in present.windows for tool in each.tools]
    if named := (before - after) & {*values["tools"], *limited}:
        raise ConfigError(f"{path.name} names {min(named)}, which the document no longer has.")
    _check_tools_are_new(path, after, name)


def _heading(title: str, name: str) -> str:
    about = (
        f"Imported from {title} by `sayso openapi add`. Edit it as you like, and delete the tools"
        f" that no agent needs. `sayso openapi update {name} SPEC` keeps your edits, and needs"
        " the lines that begin with three dashes. What a comment says was worked out from the"
        " document, and nothing has tried it against the service."
    )
    return "\n".join([*layout.comment(about), "", ""])


def write(files: Mapping[Path, bytes]) -> None:
    """Each is written beside its place first, so that a full disk leaves them as they were."""
    drafts = {it.resolve(): it.resolve().with_name(f".{it.name}.{os.getpid()}") for it in files}
    try:
        for (path, draft), data in zip(drafts.items(), files.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
