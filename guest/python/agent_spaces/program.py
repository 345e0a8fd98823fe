"""Compiles a run's code so that it yields its last expression and may use `await` and `return` at top level."""

import _ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

FLAGS = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
RETURN = "__space_return__"
LAST = "__space_last__"
_SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Return(BaseException):
    """A top-level `return`. The program finds it under the name `RETURN`."""


def _place(node: "Any") -> "dict[str, Any]":
    return {name: getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def _raise_returns(block: "list[Any]") -> bool:
    """Turns each `return` outside a function into a `raise`, and says whether there was one."""
    found = False
    for index, node in enumerate(block):
        if isinstance(node, _ast.Return):
            at = _place(node)
            signal = _ast.Call(_ast.Name(RETURN, _ast.Load(), **at), [node.value] if node.value else [], [], **at)
            block[index] = _ast.Raise(signal, None, **at)
            found = True
        elif not isinstance(node, _SCOPES) and sum(_raise_returns(getattr(node, name, [])) for name in _BLOCKS):
            found = True
            if isinstance(node, _ast.Try):  # A bare `except:` must not catch it.
                at = _place(node)
                again: list[Any] = [_ast.Raise(None, None, **at)]
                node.handlers.insert(0, _ast.ExceptHandler(_ast.Name(RETURN, _ast.Load(), **at), None, again, **at))
    return found


def compile_program(source: str, filename: str) -> "CodeType":
    tree: Any = compile(source, filename, "exec", FLAGS | _ast.PyCF_ONLY_AST, dont_inherit=True)
    if "return" in source:
        _raise_returns(tree.body)
    if tree.body and isinstance(last := tree.body[-1], _ast.Expr):
        at = _place(last)
        tree.body[-1] = _ast.Assign([_ast.Name(LAST, _ast.Store(), **at)], last.value, **at)
    return compile(tree, filename, "exec", FLAGS, dont_inherit=True)
