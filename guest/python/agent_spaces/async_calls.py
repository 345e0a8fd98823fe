"""Calls from asyncio: all those of one event loop share a connection."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
from typing import TYPE_CHECKING, Any

from .calls import call_frame, failure
from .modules import import_own
from .wire import Connection

if TYPE_CHECKING:
    from .calls import Arguments


class _Channel:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.connection = Connection(role="program")
        self.socket = self.connection.socket
        self.socket.setblocking(False)
        self.numbers = itertools.count()
        self.pending: dict[int, tuple[str, asyncio.Future[Any]]] = {}
        self.unsent = bytearray()
        loop.add_reader(self.socket.fileno(), self.receive)

    def call(self, name: str, arguments: Arguments, skill: str) -> asyncio.Future[Any]:
        number = next(self.numbers)
        frame = call_frame(number, name, arguments, skill)
        if not self.unsent:
            self.loop.call_soon(self.send)
        self.unsent += frame
        future = self.loop.create_future()
        self.pending[number] = name, future
        return future

    def send(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self.unsent[: self.socket.send(self.unsent)]
        if self.unsent:
            self.loop.add_writer(self.socket.fileno(), self.send)
        else:
            self.loop.remove_writer(self.socket.fileno())

    def receive(self) -> None:
        try:
            self.connection.receive()
        except ConnectionError as error:
            self.loop.remove_reader(self.socket.fileno())
            del _channels[self.loop]
            for number in list(self.pending):
                self.settle({"id": number, "error": "call_refused"}, {"message": str(error)})
        while frame := self.connection.take():
            head, value = frame
            if head["type"] == "log":
                print(value, flush=True)
            else:
                self.settle(head, value)

    def settle(self, head: dict[str, Any], value: Any) -> None:
        name, future = self.pending.pop(head["id"])
        if future.cancelled():
            return
        if "error" in head:
            future.set_exception(failure(value, name, head["error"]))
        elif "skills" in head:
            try:
                future.set_result(import_own("skills").received(value, name))
            except OSError as error:
                future.set_exception(error)
        else:
            future.set_result(value)


_channels: dict[asyncio.AbstractEventLoop, _Channel] = {}
os.register_at_fork(after_in_child=_channels.clear)


def call(name: str, arguments: Arguments, skill: str) -> asyncio.Future[Any]:
    loop = asyncio.get_running_loop()
    if loop not in _channels:
        for closed in [other for other in list(_channels) if other.is_closed()]:
            _channels.pop(closed, None)
        _channels[loop] = _Channel(loop)
    return _channels[loop].call(name, arguments, skill)


async def finish_calls() -> None:
    """Returns once no task is waiting for a tool, even if nothing awaits that task."""
    while True:
        await asyncio.sleep(0)  # Lets a task that was just made, or just answered, make its next call.
        channel = _channels.get(asyncio.get_running_loop())
        waiting = [future for _, future in channel.pending.values() if not future.done()] if channel else []
        if not waiting:
            return
        await asyncio.wait(waiting)
