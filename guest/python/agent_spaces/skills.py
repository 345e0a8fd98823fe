"""Skills in a space: their files come from the host, and `skills.NAME` imports them."""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from . import modules
from .calls import ToolError, call_frame, exchange
from .functions import AllTools, exports
from .wire import encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_imported: dict[str, str] = {}


class Skill(dict[str, object]):
    """Its keys are also attributes."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(f'A skill has no "{name}" here. load_skill(name) gives all of its fields.')
        return self[name]


def _ask(name: str, with_files: bool = False, is_import: bool = False) -> Any:
    head: dict[str, object] = {"type": "skill", "id": 0, "name": name, "withFiles": with_files, "isImport": is_import}
    return exchange(encode_frame(head), "skill")


def _place_files(bundle: dict[str, Any]) -> None:
    """The folder appears whole, since other processes may be putting the same one in place."""
    path = bundle["path"]
    if os.path.isdir(path):
        return
    draft = f"{os.path.dirname(path)}/.draft-{os.urandom(8).hex()}"
    os.makedirs(draft)
    for file in bundle["files"]:
        target = f"{draft}/{file['path']}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "wb") as written:
            written.write(file["content"])
        os.chmod(target, 0o755 if file["executable"] else 0o644)
    os.symlink("/workspace/node_modules", f"{draft}/node_modules")  # Bun uses the same folder.
    try:
        os.rename(draft, path)
    except OSError:
        import_module("shutil").rmtree(draft)


def received(value: Any, tool: str) -> object:
    """What a built-in tool for skills gave, as the program is to have it."""
    if tool == "load_skill":
        _place_files(value.pop("bundle"))
    elif tool in ("save_skill", "delete_skill") and _have_changed():
        modules.drop_stale()
    if tool in ("list_skills", "search_skills"):
        return [Skill(item) for item in value]
    return value and Skill(value)


def _have_changed() -> bool:
    try:
        return any(_ask(name)["path"] != path for name, path in list(_imported.items()))
    except ToolError:
        return True


def drop_changed() -> bool:
    """Forgets all skills if one was saved again or deleted, and says whether it did."""
    # Our stand-in for the package must not hide one that the workspace has got since.
    if getattr(getattr(sys.modules.get("skills"), "__spec__", None), "loader", None) is _Package:
        del sys.modules["skills"]
    if not _have_changed():
        return False
    for name in [name for name in sys.modules if name.split(".")[0] == "skills"]:
        del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(tuple(_imported.values()))]
    _imported.clear()
    return True


class _Package:
    """Loads `skills` where the workspace has nothing of that name."""

    @staticmethod
    def create_module(_: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        def member(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return import_module(f"skills.{name}")

        vars(module)["__getattr__"] = member


class _OlderSkill(SourceFileLoader):
    """Gives a module tools of its own, whose calls name their origin wherever they are passed."""

    origin = ""

    def exec_module(self, module: ModuleType) -> None:
        everything = AllTools(self.origin)
        own = {name: everything[name] for name in exports}
        tools = ModuleType("tools")
        vars(tools).update(own)

        def import_tools(name: str, *rest: Any, **keywords: Any) -> object:
            found = builtins.__import__(name, *rest, **keywords)
            return tools if name == "tools" and hasattr(found, "_AllTools") else found

        as_globals = {name: tool for name, tool in own.items() if vars(builtins).get(name) is exports[name]}
        vars(module)["__builtins__"] = {**vars(builtins), **as_globals, "tools": everything, "__import__": import_tools}
        super().exec_module(module)


def find_spec(full_name: str, search: Sequence[str] | None) -> ModuleSpec | None:
    """The workspace's own modules come first. A bare folder there may be the skill itself, in a mount."""
    own = PathFinder.find_spec(full_name, search)
    if full_name == "skills":
        package: Any = _Package
        return own or ModuleSpec(full_name, package, is_package=True)
    if own and own.origin:
        return own
    name = full_name.split(".")[1]
    try:
        bundle = _ask(name, is_import=True)
    except ToolError as error:
        if own:
            return own
        raise ModuleNotFoundError(str(error)) from None
    if not os.path.isdir(bundle["path"]):
        bundle = _ask(name, with_files=True)
        if not bundle["files"]:  # The host holds them back if loading a skill needs approval.
            exchange(call_frame(0, "load_skill", ((name,), {})), "load_skill")
            return find_spec(full_name, search)
        _place_files(bundle)
    path, main = bundle["path"], bundle["main"] or ""
    if main and not main.endswith(".py"):
        advice = f'Run it with execute_code(skill.code, skill.language), after skill = load_skill("{name}").'
        raise ImportError(f'The skill "{name}" has no Python to import. {advice}')
    _imported[name] = path
    loader = (_OlderSkill if bundle["origin"] else SourceFileLoader)(full_name, f"{path}/{main}") if main else None
    if isinstance(loader, _OlderSkill):
        loader.origin = bundle["origin"]
    spec = ModuleSpec(full_name, loader, origin=loader and loader.path, is_package=True)
    spec.has_location = loader is not None
    spec.submodule_search_locations = [f"{path}/scripts", path]
    if f"{path}/scripts" not in sys.path:  # Scripts that were written elsewhere import each other by their bare names.
        sys.path.append(f"{path}/scripts")
    return spec
