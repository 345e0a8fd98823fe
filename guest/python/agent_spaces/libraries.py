"""What every Python needs for `display`, figures and installed packages. The rest is imported at first use."""

import builtins
import os
import sys

from .modules import import_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PYTHON_HOME = "/tmp/home/.python"
INSTALLED = f"{PYTHON_HOME}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
FIGURES = f"{__package__}.figures"
REPRESENTATIONS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_pdf_": "application/pdf",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
}


def display(*values: object, mime_type: "str | None" = None, raw: bool = False) -> None:
    """Adds figures, tables, images, HTML or data to the run's outputs. With `raw`, each is a dict by media type."""
    import_own("display").display(values, mime_type, raw)


def show_at_end(result: object) -> None:
    """Displays a result that has a richer form than its value, and the figures that are still open."""
    kind = type(result)
    if kind.__module__ != "builtins" and (
        "matplotlib" in sys.modules
        or "pandas" in sys.modules
        or any(hasattr(kind, name) for name in (*REPRESENTATIONS, "_repr_mimebundle_"))
    ):
        import_own("display").display_result(result)
    if FIGURES in sys.modules:
        sys.modules[FIGURES].show_open()


def close_figures() -> None:
    if FIGURES in sys.modules:
        sys.modules[FIGURES].close_all()


def space_interpreter() -> str:
    with open("/opt/space/python/interpreter", "rb") as file:
        return os.fsdecode(file.read()[:-1])


def _is_own_environment() -> bool:
    """A virtual environment that a program made keeps its packages to itself."""
    return sys.prefix != sys.base_prefix and not space_interpreter().startswith(f"{sys.prefix}/")


class _Watcher:
    """An import finder that finds nothing itself. It only acts as these modules are imported."""

    installed_at = 0

    @staticmethod
    def find_spec(name: str, path: "Any" = None, _target: object = None) -> "Any":
        if name == "matplotlib.pyplot":
            return import_own("figures").adapting_spec(name, path)
        if name == "pip._internal.cli.main" and not _is_own_environment():
            import_own("pip_home").take_over()
        return None


def notice_installed() -> None:
    """Reads the .pth files of what pip has installed since the last call."""
    if os.access(INSTALLED, os.F_OK) and (changed := os.stat(INSTALLED).st_mtime_ns) != _Watcher.installed_at:
        _Watcher.installed_at = changed
        sys.modules["site"].addsitedir(INSTALLED)


def prepare() -> None:
    """Call it before the tools are defined, so that one named `display` takes its place."""
    builtins.__dict__["display"] = display
    sys.meta_path.insert(0, _Watcher)
    if _is_own_environment():
        return
    # Ahead of the interpreter's own packages, so that an upgrade counts.
    sys.path.insert(
        next((at for at, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path)), INSTALLED
    )
    # Python would remember that the folder is missing. This finder sees it appear, even in the middle of a run.
    importing: Any = sys.modules["_frozen_importlib_external"]
    sys.path_importer_cache[INSTALLED] = importing.FileFinder(INSTALLED, *importing._get_supported_file_loaders())
    notice_installed()
