"""Sends matplotlib's figures to the run's outputs, each once."""

import atexit
import io
import sys
from functools import wraps
from importlib.machinery import PathFinder
from typing import Any
from weakref import WeakKeyDictionary

from .send_output import noting_failure, send
from .values import is_a

FORMATS = {"image/png": "png", "image/jpeg": "jpeg", "image/svg+xml": "svg", "application/pdf": "pdf"}

# How each figure looked when this run last sent it, and the one that `show` closed last.
_sent: "WeakKeyDictionary[Any, int]" = WeakKeyDictionary()
_last_closed: "list[Any]" = []


def figure_of(value: Any) -> Any:
    """The figure that a value is or belongs to: `df.plot()` gives axes, and seaborn a grid."""
    if is_a(value, "matplotlib.figure", "Figure"):
        return value
    return (
        value.figure if is_a(value, "matplotlib.axes", "Axes") or is_a(value, "seaborn.axisgrid", "_BaseGrid") else None
    )


def _draw(figure: Any, mime_type: str) -> bytes:
    if mime_type not in FORMATS:
        raise TypeError(f"A figure can be displayed as {' or '.join(FORMATS)}, not as {mime_type}.")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=FORMATS[mime_type], bbox_inches="tight")
    return buffer.getvalue()


def show(figure: Any, mime_type: str = "image/png", again: bool = False, is_result: bool = False) -> None:
    """Unless it is wanted `again`, a figure that has not changed since it was sent is passed over."""
    png = _draw(figure, "image/png")
    if again or _sent.get(figure) != hash(png):
        _sent[figure] = hash(png)
        send({mime_type: png if mime_type == "image/png" else _draw(figure, mime_type)}, is_result)
    if is_result and figure in _open_figures():
        _registry().destroy_fig(figure)


def _registry() -> Any:
    return getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)


def _open_figures() -> "list[Any]":
    managers: dict[int, Any] = _registry().figs if _registry() else {}
    return [managers[number].canvas.figure for number in sorted(managers)]


def _is_blank(figure: Any) -> bool:
    """It has only its background, as after `plt.figure()` and a `df.plot()` that made its own."""
    return len(figure.get_children()) < 2


def show_open() -> None:
    for figure in _open_figures():
        with noting_failure("A figure"):
            if not _is_blank(figure):
                show(figure)


def close_all() -> None:
    if _registry():
        _registry().destroy_all()
    _sent.clear()
    _last_closed.clear()


def _adapt(pyplot: Any) -> None:
    """Replaces `show` itself and not the backend, which many programs choose for themselves."""
    save = pyplot.savefig

    @wraps(pyplot.show)
    def show_and_close(*_: object, **__: object) -> None:
        figures = [figure for figure in _open_figures() if not _is_blank(figure)]
        _last_closed[:] = [pyplot.gcf()] if figures else _last_closed
        pyplot.close("all")
        for figure in figures:
            show(figure)

    @wraps(save)
    def savefig(*values: object, **keywords: object) -> object:
        # After `show` it would save a new, blank figure.
        return (_last_closed[0].savefig if _last_closed and not _open_figures() else save)(*values, **keywords)

    def show_figure(figure: Any, *_: object, **__: object) -> None:
        show(figure)

    pyplot.show, pyplot.savefig, pyplot.Figure.show = show_and_close, savefig, show_figure
    atexit.register(show_open)


def adapting_spec(name: str, path: Any) -> Any:
    """The spec of pyplot, with a loader that adapts the module once it has run."""
    spec: Any = PathFinder.find_spec(name, path)
    if spec:
        execute = spec.loader.exec_module

        def exec_module(module: object) -> None:
            execute(module)
            _adapt(module)

        spec.loader.exec_module = exec_module
    return spec
