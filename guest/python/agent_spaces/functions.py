"""Tools as Python functions."""

import builtins
import sys

from .calls import ToolError, call_frame, exchange
from .modules import SkillFinder, import_own
from .wire import encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

CO_COROUTINE = 0x80
CO_ASYNC_GENERATOR = 0x200
CACHE = 0

exports: "dict[str, object]" = {"ToolError": ToolError}


def _is_awaited(caller: "FrameType") -> bool:
    """Whether the caller's next instruction awaits what it is calling. A plain dict cannot be awaited."""
    code = caller.f_code
    if not code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        return False
    from opcode import opmap

    instructions, at = code.co_code, caller.f_lasti
    # In Python 3.11 a call is two instructions, and either may be the one that is running.
    skipped = (CACHE, opmap["CALL"]) if instructions[at] == opmap.get("PRECALL") else (CACHE,)
    at += 2
    while instructions[at] in skipped:
        at += 2
    return instructions[at] == opmap["GET_AWAITABLE"]


class Tool:
    """`skill` is the origin that its calls name, if it was made for an older skill."""

    def __init__(self, name: str, skill: str = "") -> None:
        self.__name__ = name
        self.__skill__ = skill

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"

    def __call__(self, /, *values: object, **keywords: object) -> "Any":
        if _is_awaited(sys._getframe(1)):  # pyright: ignore[reportPrivateUsage]
            return self.aio(*values, **keywords)
        return exchange(call_frame(0, self.__name__, (values, keywords), self.__skill__), self.__name__)

    async def aio(self, /, *values: object, **keywords: object) -> "Any":
        return await import_own("async_calls").call(self.__name__, (values, keywords), self.__skill__)


def _members(namespace: str) -> "list[str]":
    return exchange(encode_frame({"type": "names", "id": 0, "namespace": namespace}), "names")


class Namespace:
    """Any member is a tool; the host answers an unknown one with the nearest names."""

    def __init__(self, name: str, skill: str = "") -> None:
        self.__name__ = name
        self.__skill__ = skill

    def __repr__(self) -> str:
        return f"<tools of {self.__name__}>"

    def __dir__(self) -> "list[str]":
        return _members(self.__name__)

    def __iter__(self) -> "Iterator[str]":
        return iter(dir(self))

    def __getitem__(self, member: str) -> Tool:
        return Tool(f"{self.__name__}.{member}", self.__skill__)

    def __getattr__(self, member: str) -> Tool:
        if member.startswith("__"):
            raise AttributeError(member)
        return self[member]


class AllTools:
    """The global `tools`. It is not the module of that name, so that a workspace can have a tools.py."""

    def __init__(self, skill: str = "") -> None:
        self.__skill__ = skill

    def __dir__(self) -> "list[str]":
        return _members("")

    def __getitem__(self, name: str) -> object:
        found = exports.get(name) or Tool(name)
        if self.__skill__ and isinstance(found, (Tool, Namespace)):
            return type(found)(found.__name__, self.__skill__)
        return found

    def __iter__(self) -> "Iterator[str]":
        return iter(_members(""))

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]


def define(names: "dict[str, Any]") -> None:
    if SkillFinder not in sys.meta_path:
        sys.meta_path.insert(0, SkillFinder)
    exports.update({name: Tool(name) for name in names["functions"]})
    exports.update({name: Namespace(name) for name in names["namespaces"]})
    builtins.__dict__.update(
        {name: value for name, value in exports.items() if name not in names["aliases"]}, tools=AllTools()
    )
    for alias, name in names["aliases"].items():
        exports[alias] = exports[name]
        builtins.__dict__.setdefault(alias, exports[name])
