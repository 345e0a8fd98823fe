"""Hands one displayed thing to the host."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import Union

from .calls import Current, ToolError, exchange
from .wire import encode_frame

Forms = dict[str, Union[str, bytes]]


def send(forms: Forms, is_result: bool = False) -> None:
    body = {"forms": [{"mimeType": name, "data": data} for name, data in forms.items()], "isResult": is_result}
    try:
        exchange(encode_frame({"type": "display", "id": 0, "run": Current.run}, body), "display")
    except ToolError as error:
        raise ValueError(error.message) from None


@contextmanager
def noting_failure(subject: str) -> Generator[None, None, None]:
    """A program that has done its work does not fail for what is displayed after it."""
    try:
        yield
    except Exception as error:
        print(f"[agent-spaces] {subject} was not displayed. {type(error).__name__}: {error}", file=sys.stderr)
