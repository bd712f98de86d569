"""Finds the program in an output. The text is parsed here, and never run."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.markup import END_TOKENS

_FENCE = re.compile(r"```[\w+]*")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_MAX_CHARACTERS, _MAX_ATTEMPTS = 100_000, 100


def find_program(
    output: str, *, opening: str = "", name: str | None = None, stops: Sequence[str] = ()
) -> str | None:
    """The first stretch of the output that defines a function, without any demonstration that follows it.

    The stretch may be bare, in a fence, or between `[BEGIN]` and `[DONE]`. One that starts indented is the
    body of the function that `opening` began, and ends at any of `stops`. `name` is the function wanted.
    """
    text = cut(output[:_MAX_CHARACTERS], ("[DONE]", *END_TOKENS)).rpartition("[BEGIN]")[2]
    unchanged = _unparse(_parse_start(opening))
    for stretch in _FENCE.split(text):
        for source in _readings(stretch.replace("\r\n", "\n"), opening, stops):
            statements = _parse_start(source)
            if _defines(statements, name) and _unparse(statements) != unchanged:
                return _unparse(_without_demonstration(statements, name))
    return None


def _readings(stretch: str, opening: str, stops: Sequence[str]) -> Iterator[str]:
    if opening and re.match(r"\s*?^[ \t]+\S", stretch, re.MULTILINE):
        yield opening + cut(stretch, stops)
    yield stretch.strip()
    if start := re.search(r"^(def|class|import|from) ", stretch, re.MULTILINE):  # After a line of prose.
        yield stretch[start.start() :]


def _parse_start(source: str) -> list[ast.stmt]:
    """The statements of the longest run of first lines that parses. Outputs often break off in mid-line."""
    lines = source.split("\n")
    for _ in range(_MAX_ATTEMPTS):
        try:
            with warnings.catch_warnings(action="ignore"):  # About escapes in the model's strings.
                return ast.parse("\n".join(lines)).body
        except SyntaxError as error:
            del lines[min(error.lineno or 1, len(lines)) - 1 :]
        except (ValueError, RecursionError, MemoryError):
            break
    return []


def _defines(statements: Sequence[ast.stmt], name: str | None) -> bool:
    functions = {node.name for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    functions.update(*(_names(node, ast.Store) for node in statements if _is_lambda(node)))
    return name in functions if name else bool(functions)


def _without_demonstration(statements: Sequence[ast.stmt], name: str | None) -> list[ast.stmt]:
    """After the last definition, keep only the assignments that the definitions or the tests need."""
    defining = [
        at for at, node in enumerate(statements) if isinstance(node, _DEFINITIONS) or _is_lambda(node)
    ]
    kept, rest = statements[: defining[-1] + 1], statements[defining[-1] + 1 :]
    needed = {name}.union(*(_names(node, ast.Load) - _names(node, ast.Store) for node in kept))
    assignments = (node for node in rest if isinstance(node, ast.Assign | ast.AnnAssign))
    return [*kept, *(node for node in assignments if _names(node, ast.Store) & needed)]


def _is_lambda(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)


def _names(tree: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    """A parameter counts as a name that is stored."""
    nodes = list(ast.walk(tree))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg) and use is ast.Store}
    return parameters | {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)
    }


def _unparse(statements: Sequence[ast.stmt]) -> str | None:
    try:
        return "\n".join(map(ast.unparse, statements))
    except (ValueError, RecursionError):
        return None
