"""The space's tools. Each is also a global."""

from agent_spaces.functions import AllTools as _AllTools

_tools = _AllTools()


def __getattr__(name: str) -> object:
    return dir(_tools) if name == "__all__" else getattr(_tools, name)


def __dir__() -> "list[str]":
    return dir(_tools)
