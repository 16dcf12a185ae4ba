"""Load the Python files that declare a project's toolsets."""

import itertools
import linecache
import os
import sys
import traceback
import types
from pathlib import Path

from sayso.project.files import read_text
from sayso.tools.toolset import Toolset
from sayso.values.errors import ConfigError
from sayso.values.text import saved

_numbers = itertools.count()


def load_toolsets(path: Path) -> list[Toolset]:
    return toolsets_in(load_module(path), path)


def toolsets_in(module: types.ModuleType, path: Path) -> list[Toolset]:
    found = [value for value in vars(module).values() if isinstance(value, Toolset)]
    if not found:
        raise ConfigError(f"{path.name}:1: it has no sayso.Toolset at its top level.")
    return found


def load_module(path: Path) -> types.ModuleType:
    source = read_text(path)
    # Under a name of its own, since two projects in one process may both have a tools.py.
    module = types.ModuleType(f"_sayso_project_{next(_numbers)}_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    # The build digest must be of the very text that runs, not of a cached or newer one.
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[str(path)] = (len(source), None, lines, str(path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except ConfigError as error:
        has_place = error.message.startswith(f"{path.name}:")
        raise (error if has_place else ConfigError(f"{_place(error, path)}: {error}")) from None
    except SyntaxError as error:
        name = Path(error.filename or path).name
        hint = saved.look_alike(error.text or "") if "U+" in error.msg else ""
        raise ConfigError(f"{name}:{error.lineno or 1}: {error.msg}.{hint}") from None
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{_place(error, path)}: {_describe(error)}.") from None
    return module


def _place(error: BaseException, path: Path) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    return f"{path.name}:{lines[-1] if lines else 1}"


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyError):
        frames = traceback.extract_tb(error.__traceback__)
        if frames[-1].filename in ("<frozen os>", os.__file__):
            return f"the environment variable {error} is not set"
    # These name only code. Any other message may quote a secret, such as a URL with a password.
    if isinstance(error, ImportError | NameError | AttributeError | TypeError):
        return f"{type(error).__name__}: {str(error).rstrip('.')}"
    return f"it raised {type(error).__name__}. Run the file with Python to see the message"
