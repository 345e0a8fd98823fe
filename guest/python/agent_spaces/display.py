"""Turns a value into the forms that it is displayed in. src/spaces/runs/outputs.ts is the other end."""

import io
import json
import re
from typing import Any, Optional

from . import figures, values
from .libraries import REPRESENTATIONS
from .send_output import Forms, noting_failure, send

TABLE_ROWS = 60
TABLE_COLUMNS = 20
TABLE_CHARACTERS = 20_000
CELL_CHARACTERS = 100
# The host would not know half an address or number for personal data.
LAST_WORD = re.compile(r"[\d\s()+.-]*[\w@%+.'-]{0,64}$", re.ASCII)

SVG = re.compile(r"\s*(?:<[?!][^>]*>\s*)*<svg[\s>]")
HTML_START = re.compile(r"\s*<(?:!doctype html|[a-z][a-z\d]*[\s>])", re.IGNORECASE)
HTML_END = re.compile(r"(?:</\w+>|/>)\s*$")
MEDIA_TYPE = re.compile(r"(?:text|image|audio|video|application|font|model)/[\w.+-]+")
SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8": "image/gif",
    rb"(?s)RIFF.{4}WEBP": "image/webp",
    rb"%PDF": "application/pdf",
    SVG.pattern.encode(): "image/svg+xml",
}


def _type_of_bytes(data: bytes) -> str:
    for signature, mime_type in SIGNATURES.items():
        if re.match(signature, data[:1000]):
            return mime_type
    raise TypeError('These bytes are no PNG, JPEG, GIF, WebP, SVG or PDF. Name their type: display(data, "audio/wav").')


def _type_of_text(text: str) -> str:
    if SVG.match(text[:1000]):
        return "image/svg+xml"
    return "text/html" if HTML_START.match(text) and HTML_END.search(text[-100:]) else "text/plain"


def _without_tags(record: "dict[str, Any]") -> object:
    return record.get("value") if "$type" in record else record


def _as_data(value: object) -> "str | bytes":
    if isinstance(value, (str, bytes)):
        return value
    plain = json.loads(values.encode(value, strict=False)[0], object_hook=_without_tags)
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))


def _cell(value: object) -> str:
    text = str(value)
    if len(text) > CELL_CHARACTERS:
        text = f"{LAST_WORD.sub('', text[:CELL_CHARACTERS])}..."
    return text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def _table(table: Any) -> Forms:
    """The same few rows and columns, whatever the program has set pandas' options to."""
    frame = table if table.ndim == 2 else table.to_frame()
    options: dict[str, object] = {
        "max_rows": 20 if len(frame) > TABLE_ROWS else None,
        "max_cols": TABLE_COLUMNS,
        "show_dimensions": "truncate",
        "formatters": [_cell if dtype.kind == "O" else None for dtype in frame.dtypes],
    }
    text = frame.to_string(**options)
    if len(text) > TABLE_CHARACTERS:
        whole_lines = text[:TABLE_CHARACTERS].rpartition("\n")[0]
        text = f"{whole_lines}\n[cut short; its shape is {table.shape}]"
    return {"text/plain": text, "text/html": frame.to_html(**options)}


def _image(image: Any) -> Forms:
    buffer = io.BytesIO()
    (image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else image.convert("RGBA")).save(buffer, "PNG")
    return {"image/png": buffer.getvalue()}


def _without_metadata(answer: Any) -> Any:
    return answer[0] if answer.__class__ is tuple else answer


def _rich_forms(value: Any) -> Forms:
    """None for a value that has no better form than data or text."""
    if values.is_a(value, "pandas", "DataFrame") or values.is_a(value, "pandas", "Series"):
        return _table(value)
    if values.is_a(value, "PIL.Image", "Image"):
        return _image(value)
    # Asked of the class, since some objects claim to have every attribute.
    kind: Any = value.__class__
    found: dict[str, Any] = {}
    if hasattr(kind, "_repr_mimebundle_"):
        found.update(_without_metadata(value._repr_mimebundle_(include=None, exclude=None)) or {})
    for method, mime_type in REPRESENTATIONS.items():
        if mime_type not in found and hasattr(kind, method):
            found[mime_type] = _without_metadata(getattr(value, method)())
    return {mime_type: _as_data(data) for mime_type, data in found.items() if data is not None}


def _plain_forms(value: Any, mime_type: Optional[str]) -> Forms:
    if value.__class__ is io.BytesIO:
        value = value.getvalue()
    elif value.__class__ in (bytearray, memoryview):
        value = bytes(value)
    elif values.is_a(value, "pathlib", "Path"):
        import mimetypes

        value, mime_type = value.read_bytes(), mime_type or mimetypes.guess_type(value.name)[0]
    if mime_type:
        return {mime_type: _as_data(value)}
    if isinstance(value, bytes):
        return {_type_of_bytes(value): value}
    if isinstance(value, str):
        return {_type_of_text(value): value}
    data = _as_data(value)
    # What is no data has become its description.
    return {"text/plain": json.loads(data)} if data[:1] == '"' else {"application/json": data}


def display(things: "tuple[Any, ...]", mime_type: Optional[str], raw: bool) -> None:
    if len(things) == 2 and isinstance(things[1], str) and not mime_type and MEDIA_TYPE.fullmatch(things[1]):
        things, mime_type = things[:1], things[1]
    for thing in things:
        if raw:
            send({name: _as_data(data) for name, data in thing.items()})
        elif figure := figures.figure_of(thing):
            figures.show(figure, mime_type or "image/png", again=True)
        elif not (forms := _rich_forms(thing)):
            send(_plain_forms(thing, mime_type))
        elif mime_type and mime_type not in forms:
            raise TypeError(f"A {type(thing).__name__} can be displayed as {' or '.join(forms)}, not as {mime_type}.")
        else:
            send({mime_type: forms[mime_type]} if mime_type else forms)


def display_result(result: object) -> None:
    with noting_failure("The result"):
        if figure := figures.figure_of(result):
            figures.show(figure, is_result=True)
        elif forms := _rich_forms(result):
            send(forms, is_result=True)
