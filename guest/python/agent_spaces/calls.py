"""Blocking calls to the host. Each takes a connection to itself, so threads need no lock."""

import os

from .modules import import_own
from .values import quote
from .wire import RUN_VARIABLE, Connection, encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Arguments = tuple[tuple[object, ...], dict[str, object]]

_idle: "list[Connection]" = []
os.register_at_fork(after_in_child=_idle.clear)


class Current:
    """The run that calls belong to, and their origin if the whole program is an older skill."""

    run = os.environ.get(RUN_VARIABLE, "")
    skill = os.environ.get("AGENT_SPACES_SKILL", "")


class ToolError(Exception):
    """A tool failed or was not called. `code` says which."""

    __module__ = "builtins"

    def __init__(self, message: str, tool: str = "", code: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.tool = tool
        self.code = code


def failure(body: "dict[str, Any]", tool: str, code: str) -> ToolError:
    error = ToolError(body["message"], tool, code)
    vars(error).update({**body.get("details", {}), **vars(error)})
    return error


def call_frame(number: int, name: str, arguments: "Arguments", skill: str = "") -> bytes:
    origin = f',"skill":{quote(skill or Current.skill)}' if skill or Current.skill else ""
    head = f'{{"id":{number},"type":"call","name":{quote(name)},"run":{quote(Current.run)}{origin}}}'.encode()
    try:
        return encode_frame(head, arguments if arguments[1] else arguments[:1], strict=True)
    except ValueError as error:
        raise ToolError(str(error), name, "invalid_value") from None


def exchange(frame: bytes, name: str) -> "Any":
    try:
        connection = _idle.pop()
    except IndexError:
        connection = Connection(role="program")
    connection.socket.sendall(frame)
    connection.receive_soon()
    head, value = connection.read()
    while head["type"] == "log":
        print(value, flush=True)
        head, value = connection.read()
    # An interrupted call never comes here, so its late answer goes down with its connection.
    _idle.append(connection)
    if "error" in head:
        raise failure(value, name, head["error"])
    return import_own("skills").received(value, name) if "skills" in head else value
