"""An exception as the host reports it: at the lines that the user wrote, without this runtime's frames."""

from __future__ import annotations

import linecache
import traceback

from .calls import ToolError

MAX_TEXT = 20_000
_HIDDEN = ("/opt/space/", "<frozen importlib")


def _hide_runtime(report: traceback.TracebackException | None) -> None:
    if report:
        frames = [frame for frame in report.stack if not frame.filename.startswith(_HIDDEN)]
        # What comes before the program's first frame is the event loop that started it.
        first = next((index for index, frame in enumerate(frames) if frame.filename.startswith("<code")), 0)
        report.stack[:] = frames[first:]
        _hide_runtime(report.__cause__)
        _hide_runtime(report.__context__)


def describe_error(error: BaseException, filename: str, sources: dict[str, str]) -> dict[str, object]:
    for name, source in sources.items():
        if name not in linecache.cache:
            linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    report = traceback.TracebackException.from_exception(error)
    _hide_runtime(report)
    lines = [frame.lineno for frame in report.stack if frame.filename == filename]
    try:
        message = str(error)
    except Exception:
        message = "The exception has no readable message."
    if isinstance(error, SyntaxError) and error.filename == filename:
        lines, message = [error.lineno], error.msg
    if isinstance(error, ToolError) and error.code == "tool_failed":
        message = f"{error.tool} failed: {message}"
    text = "".join(report.format()).replace(filename, "<code>").rstrip()
    return {
        "name": type(error).__name__,
        "message": message[:MAX_TEXT],
        "traceback": text if len(text) < 2 * MAX_TEXT else f"{text[:MAX_TEXT]}\n...\n{text[-MAX_TEXT:]}",
        **({"line": lines[-1]} if lines and lines[-1] else {}),
    }
