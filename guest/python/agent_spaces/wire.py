"""A connection to the host. src/protocol/frames.ts describes a frame."""

import _socket
import select
from os import sched_yield
from time import monotonic

from . import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Frame = tuple[dict[str, Any], Any]

HOST_SOCKET = "/opt/space/host.sock"
RUN_VARIABLE = "AGENT_SPACES_RUN"
MAX_BODY_BYTES = 64 * 1024 * 1024
PREFIX_BYTES = 9
SPIN_SECONDS = 200e-6
NOTHING, BYTES, JSON, TAGGED = range(4)


def encode_frame(head: "dict[str, object] | bytes", value: object = None, strict: bool = False) -> bytes:
    body, tagged = values.encode(value, strict)
    if len(body) > MAX_BODY_BYTES:
        sizes = f"{-(-len(body) // 2**20)} MiB, and at most {MAX_BODY_BYTES // 2**20} MiB can cross at once"
        raise ValueError(f"The value takes {sizes}. Send less, or write it to a file.")
    text = head if isinstance(head, bytes) else values.to_json(head)
    prefix = len(text) | len(body) << 32 | (TAGGED if tagged else JSON) << 64
    return prefix.to_bytes(PREFIX_BYTES, "little") + text + body


class Connection:
    def __init__(self, **hello: object) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self.socket.settimeout(None)  # The program may have set a default.
        self.socket.connect(HOST_SOCKET)
        self.socket.sendall(encode_frame({"type": "hello", "language": "python", **hello}))
        self._received = bytearray()
        self._misses = self._skips = 0
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        self._poll = poller.poll

    def __del__(self) -> None:
        self.socket.close()

    def receive(self) -> None:
        """Reads what has arrived, waiting for it if the socket blocks."""
        chunk = self.socket.recv(65536)
        if not chunk:
            raise ConnectionError("The space cannot reach its host.")
        self._received += chunk

    def receive_soon(self) -> None:
        """Reads what arrives within moments, without sleeping. `readSoon` in guest/bun/host-socket.ts says why."""
        if self._skips:
            self._skips -= 1
            return
        until = monotonic() + SPIN_SECONDS
        while monotonic() < until:
            if self._poll(0):
                self._misses = 0
                self.receive()
                return
            sched_yield()
        self._skips = 2 ** min(self._misses, 6) - 1
        self._misses += 1

    def take(self) -> "Frame | None":
        """The head and value of the next frame, if it has all arrived."""
        received = self._received
        if len(received) < PREFIX_BYTES:
            return None
        prefix = int.from_bytes(received[:PREFIX_BYTES], "little")
        start = PREFIX_BYTES + (prefix & 0xFFFFFFFF)
        end = start + (prefix >> 32 & 0xFFFFFFFF)
        if len(received) < end:
            return None
        head, kind = values.decode(received[PREFIX_BYTES:start]), prefix >> 64
        body = received[start:end]
        del received[:end]
        if kind == NOTHING:
            return head, None
        return head, bytes(body) if kind == BYTES else values.decode(body, kind == TAGGED)

    def read(self) -> "Frame":
        while (frame := self.take()) is None:
            self.receive()
        return frame
