"""How values cross to and from the host. src/protocol/values.ts is the other end."""

import _json
import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

MAX_DEPTH = 200
MAX_SAFE_INTEGER = 2**53 - 1
INFINITY = float("inf")
SHALLOW = 16
# As plain values a cell takes some fifty times the memory, and running out of it costs the variables.
MAX_CELLS = 1_000_000
LARGE_BYTES = 64 * 1024


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing: if the module is not loaded, no value is of its class."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class _Encoder:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.tagged = False
        self.ancestors: set[int] = set()

    def tag(self, name: str, value: object) -> object:
        self.tagged = True
        return {"$type": name, "value": value}

    def no_counterpart(self, text: str) -> str:
        if self.strict:
            raise ValueError(f"{text[:200]} cannot be sent to a tool. Pass plain data in its place.")
        return text

    def encode(self, value: "Any") -> object:
        kind: object = value.__class__
        if kind is str or kind is bool or value is None:
            return value
        if kind is int:
            return value if abs(value) <= MAX_SAFE_INTEGER else self.tag("bigint", str(value))
        if kind is float:
            if -INFINITY < value < INFINITY:
                return value
            return self.tag("number", "Infinity" if value > 0 else "-Infinity" if value < 0 else "NaN")
        if id(value) in self.ancestors:
            return self.no_counterpart("[Circular]")
        if len(self.ancestors) >= MAX_DEPTH:
            raise ValueError(f"The value is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        self.ancestors.add(id(value))
        encoded = self.compound(value)
        self.ancestors.remove(id(value))
        return encoded

    def each(self, items: "Iterable[object]") -> "list[object]":
        return [self.encode(item) for item in items]

    def mapping(self, value: "dict[Any, Any]") -> object:
        # Whole-number keys become text, as in JSON, unless that would merge two of them.
        keys = [key if key.__class__ is str or key.__class__ is int else _plain(key) for key in value]
        record = {str(key): item for key, item in zip(keys, value.values()) if type(key) in (str, int)}
        if len(record) < len(value):
            return self.tag("map", [self.each(pair) for pair in value.items()])
        encoded = {key: self.encode(item) for key, item in record.items()}
        return self.tag("object", list(encoded.items())) if "$type" in encoded else encoded

    def compound(self, value: "Any") -> object:
        unnarrowed: Any = value
        if isinstance(value, dict):
            return self.mapping(unnarrowed)
        if isinstance(value, (list, tuple)):
            return self.each(unnarrowed)
        if isinstance(value, (set, frozenset)):
            return self.tag("set", self.each(unnarrowed))
        if isinstance(value, (bytes, bytearray, memoryview)):
            import binascii

            return self.tag("bytes", binascii.b2a_base64(bytes(unnarrowed), newline=False).decode())
        if is_a(value, "datetime", "datetime") and value == value and 1 < value.year < 9999:  # Not NaT, min or max.
            moment = value.to_pydatetime(warn=False) if is_a(value, "pandas", "Timestamp") else value
            utc = moment.astimezone(sys.modules["datetime"].timezone.utc)
            return self.tag("date", utc.isoformat(timespec="milliseconds"))
        if not self.strict and _is_too_large(value):
            return f"[{type(value).__name__} of shape {value.shape}: too large to return. Take a part, or save it.]"
        plain = _plain(value)
        return self.no_counterpart(repr(value)) if plain is value else self.encode(plain)


def _is_too_large(value: "Any") -> bool:
    kinds = (("pandas", "DataFrame"), ("pandas", "Series"), ("numpy", "ndarray"))
    return any(is_a(value, *kind) for kind in kinds) and value.size > MAX_CELLS


def _rows(table: "Any") -> object:
    """With one name for each column, since a record keeps only the last of two that are equal."""
    if table.index.names != [None] or table.index.dtype.kind != "i":
        table = table.reset_index()
    names: list[object] = []
    for label in table.columns:
        parts: Any = label
        name = first = " ".join(map(str, parts)).strip() if label.__class__ is tuple else label
        number = 0
        while name in names:
            name = f"{first}.{(number := number + 1)}"
        names.append(name)
    return table.set_axis(names, axis=1).to_dict("records")


def _plain(value: "Any") -> object:
    """The built-in value that an object of a well-known class stands for, or else the object itself."""
    if is_a(value, "enum", "Enum"):
        return value.value
    if is_a(value, "numpy", "datetime64"):
        return value.astype("datetime64[us]").item() or "NaT"
    if is_a(value, "numpy", "ndarray") and value.ndim and value.dtype.kind == "M":
        return list(value)
    if is_a(value, "numpy", "floating"):
        return float(value)
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray") or is_a(value, "pandas", "Index"):
        return value.tolist()
    if is_a(value, "pandas", "DataFrame"):
        return _rows(value)
    if is_a(value, "pandas", "Series"):
        return value.to_dict() if value.index.is_unique else list(value.items())
    if is_a(value, "pydantic", "BaseModel"):
        return value.model_dump()
    if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
        return value.isoformat()
    if is_a(value, "decimal", "Decimal") or is_a(value, "uuid", "UUID") or is_a(value, "pathlib", "PurePath"):
        return str(value)
    if is_a(value, "_collections_abc", "Mapping"):
        return dict(value)
    if is_a(value, "_collections_abc", "MappingView") or is_a(value, "collections", "deque") or type(value) is range:
        return list(value)
    if hasattr(value.__class__, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    for kind in (str, int, float):
        if issubclass(value.__class__, kind):
            return kind(value)
    return value


def _untag(record: "dict[str, Any]") -> object:
    """Called for each JSON object, innermost first."""
    if "$type" not in record:
        return record
    kind, value = record["$type"], record.get("value", "")
    if kind == "number":
        return float(value)
    if kind == "bigint":
        return int(value)
    if kind == "bytes":
        import binascii

        return binascii.a2b_base64(value)
    if kind == "date":
        parse = (sys.modules.get("datetime") or __import__("datetime")).datetime.fromisoformat
        return value if value[0] in "+-" or value < "0001" else parse(value.replace("Z", "+00:00"))
    if kind == "undefined":
        return None
    try:
        return set(value) if kind == "set" else dict(value)
    except TypeError:
        return value  # Python's sets and keys cannot hold dicts or lists, so they stay a list.


class _ScannerOptions:
    strict = True
    object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int

    def __init__(self, object_hook: object) -> None:
        self.object_hook = object_hook


_c_json: "Any" = _json
_scan_plain = _c_json.make_scanner(_ScannerOptions(None))
_scan_tagged = _c_json.make_scanner(_ScannerOptions(_untag))
quote: "Callable[[str], str]" = _c_json.encode_basestring_ascii
_write = _c_json.make_encoder(None, None, quote, None, ":", ",", False, False, False)


def _is_plain(value: "Any", depth: int) -> bool:
    """Whether a list or dict is JSON as it stands, which most are. This check is much quicker than a copy."""
    if value.__class__ is dict:
        for key in value:
            if key.__class__ is not str or key == "$type":
                return False
        value = value.values()
    elif value.__class__ is not list and value.__class__ is not tuple:
        return False
    for item in value:
        kind: object = item.__class__
        if kind is int or kind is float:
            if not -MAX_SAFE_INTEGER <= item <= MAX_SAFE_INTEGER:
                return False
        elif not (kind is str or kind is bool or item is None or (depth and _is_plain(item, depth - 1))):
            return False
    return True


def to_json(value: object) -> bytes:
    """For what is plain JSON already."""
    return "".join(_write(value, 0)).encode()


def encode(value: object, strict: bool) -> "tuple[bytes, bool]":
    """The JSON, and whether it holds tags. With `strict`, what has no counterpart is an error."""
    if _is_plain(value, SHALLOW):
        return to_json(value), False
    encoder = _Encoder(strict)
    return to_json(encoder.encode(value)), encoder.tagged


def decode(data: "bytes | bytearray", tagged: bool = False) -> "Any":
    scan = _scan_tagged if tagged else _scan_plain
    if len(data) < LARGE_BYTES or not gc.isenabled():
        return scan(data.decode(), 0)[0]
    # JSON has no cycles, and the collector would walk what is read so far again and again.
    gc.disable()
    try:
        return scan(data.decode(), 0)[0]
    finally:
        gc.enable()
