"""The space's tools. Each is also a global."""

from agent_spaces.functions import Tool as _Tool
from agent_spaces.functions import exports as _exports


def __getattr__(name: str) -> object:
    if name == "__all__":
        return list(_exports)
    if name.startswith("__"):
        raise AttributeError(name)
    return _exports.get(name) or _Tool(name)


def __dir__() -> "list[str]":
    return list(_exports)
