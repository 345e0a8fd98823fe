"""Keeps imports of the program's own files from going stale between runs."""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INSTALLED = ("/usr/", "/opt/space/", sys.prefix + "/lib", sys.base_prefix + "/lib")
_importing = _thread.allocate_lock()
_loaded: "dict[str, tuple[str, object]]" = {}


def _version(path: str) -> object:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def import_own(name: str) -> "Any":
    """A module of this runtime, imported without the program's folders, where a file may be named like one it needs."""
    full_name = f"{__package__}.{name}"
    if full_name in sys.modules and not getattr(sys.modules[full_name].__spec__, "_initializing", False):
        return sys.modules[full_name]
    own = [entry for entry in sys.path if entry.startswith(_INSTALLED)]
    with _importing:
        path, sys.path = sys.path, own
        try:
            __import__(full_name)
        finally:
            sys.path = path
    return sys.modules[full_name]


class SkillFinder:
    """Every import passes here, so the work is in a module that only skills load."""

    @staticmethod
    def find_spec(fullname: str, path: "Any" = None, target: object = None) -> "Any":
        if fullname.partition(".")[0] == "skills" and fullname.count(".") < 2:
            return import_own("skills").find_spec(fullname, path)
        return None


def watch_imports() -> None:
    loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
    path_stats = loader.path_stats

    def noting_path_stats(self: "Any", path: str) -> object:
        if not path.startswith(_INSTALLED) and "-packages/" not in path:
            _loaded[self.name] = path, _version(path)
        return path_stats(self, path)

    loader.path_stats = noting_path_stats


def drop_stale() -> None:
    """One change drops all of them, because any may import the changed one."""
    skills = sys.modules.get(f"{__package__}.skills")
    if (skills and skills.drop_changed()) or any(_version(path) != version for path, version in _loaded.values()):
        for name in _loaded:
            sys.modules.pop(name, None)
        _loaded.clear()
    for path, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[path]
        elif not path.startswith(_INSTALLED):
            getattr(finder, "invalidate_caches", int)()
