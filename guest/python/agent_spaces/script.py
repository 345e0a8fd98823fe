"""Sets up a `python3` that a shell has started."""

import sys

from . import libraries
from .calls import exchange
from .functions import define
from .wire import encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

TOP_LEVEL_AWAIT = 0x2000


def _main_source(error: SyntaxError) -> "bytes | str | None":
    arguments: list[str] = getattr(sys, "orig_argv", [])
    if error.filename == "<string>" and "-c" in arguments:
        return arguments[arguments.index("-c") + 1]
    if error.filename and not error.filename.startswith("<"):
        with open(error.filename, "rb") as file:
            return file.read()
    return None


def _allow_top_level_await(kind: "type[BaseException]", error: BaseException, trace: "TracebackType | None") -> None:
    """Python refuses such a script before running any of it, so it can be started again in an event loop."""
    if isinstance(error, SyntaxError) and trace is None and "outside" in error.msg and (source := _main_source(error)):
        import asyncio

        try:
            code = compile(source, error.filename or "", "exec", flags=TOP_LEVEL_AWAIT)
            asyncio.run(eval(code, vars(sys.modules["__main__"])))
            sys.exit(0)
        except Exception as failure:
            trace = failure.__traceback__
            while trace and trace.tb_frame.f_code.co_filename != error.filename:
                trace = trace.tb_next
            kind, error = type(failure), failure.with_traceback(trace)
    sys.__excepthook__(kind, error, trace)


def prepare() -> None:
    libraries.prepare()
    define(exchange(encode_frame({"type": "names", "id": 0}), "names"))
    sys.excepthook = _allow_top_level_await
