"""Finds the program in an output. The text is parsed here, and never run."""

import ast
import builtins
import re
import symtable
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.extraction.reply import replies
from maskfront_workloads.tasks.markup import END_TOKENS

_BOUNDARY = re.compile(r"(?:```+|~~~+)(?: *(?:python|py)3?\b|[\w+]*)|\[BEGIN\]", re.IGNORECASE)
_START = re.compile(r"^(?:(?:def|class|import|from) |@\w.*\n(?:def|class) )", re.MULTILINE)
_RETRACTION = re.compile(
    r"\b(?:wait|oops|sorry|actually|fix|fixed|corrected|revised|updated|final (?:code|version|solution)"
    r"|try again|(?:that|this|it)(?: is|'s| was) (?:wrong|incorrect|not right))\b",
    re.IGNORECASE,
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MAX_CHARACTERS, _MAX_ATTEMPTS, _MAX_BLOCKS = 100_000, 100, 50


@dataclass(frozen=True)
class _Block:
    """Statements that parse together."""

    statements: list[ast.stmt]
    introduction: str = ""
    """The prose between the block before and this one."""
    continues_prompt: bool = False


def find_program(
    output: str, *, opening: str = "", name: str | None = None, stops: Sequence[str] = (), tests: str = ""
) -> str | None:
    """The block that defines the function, with what it needs from other blocks and without demonstrations.

    A block may be bare, in a fence, or between `[BEGIN]` and `[DONE]`. One that starts indented is the body
    of the function that `opening` began, and ends at any of `stops`. The function wanted is `name`, or else
    one that `tests` use.
    """
    used = {name} if name else _used_by(tests)
    for reply in replies(output[:_MAX_CHARACTERS]):
        for text in islice(reply.split("[DONE]"), _MAX_BLOCKS):
            blocks = list(islice(_blocks(text, opening, name, stops), _MAX_BLOCKS))
            main = _main_block(blocks, used, is_named=bool(name))
            if main:
                return _unparse(_program(main, blocks, used))
    return None


def first_program(output: str, *, opening: str = "", name: str | None = None) -> str | None:
    """The first block that defines the function, alone: what the published scorers of chat replies run."""
    text = cut(output[:_MAX_CHARACTERS], ("[DONE]", *END_TOKENS)).replace("\r\n", "\n")
    for block in islice(_blocks(text, opening, name, ()), _MAX_BLOCKS):
        functions = _functions(block.statements)
        if name in functions if name else functions:
            return _unparse(_program(block, [block], {name} if name else set()))
    return None


def _blocks(text: str, opening: str, name: str | None, stops: Sequence[str]) -> Iterator[_Block]:
    unchanged, prose = _unparse(_parse_start(opening)[0]), ""
    for stretch in _BOUNDARY.split(text):
        is_indented = bool(re.match(r"\s*?^[ \t]+\S", stretch, re.MULTILINE))
        statements, rest = _parse_start((textwrap.dedent(stretch) if is_indented else stretch).strip())
        is_whole = name in _functions(statements) and not _returns(statements)
        if opening and is_indented and not is_whole:
            continued = _parse_start(opening + cut(stretch, stops))[0]
            if _unparse(continued) != unchanged:
                yield _Block(continued, prose, continues_prompt=True)
                prose = ""
                continue
        for _ in range(_MAX_BLOCKS):
            if statements and _unparse(statements) != unchanged:
                yield _Block(statements, prose)
                prose = prose if not _functions(statements) else ""
            start = _START.search(rest, 1)  # Code may start again after a line of prose.
            prose += rest[: start.start() if start else None]
            if not start:
                break
            statements, rest = _parse_start(rest[start.start() :])


def _parse_start(source: str) -> tuple[list[ast.stmt], str]:
    """The statements of the longest run of first lines that parses, and the text after it."""
    lines = source.split("\n")
    end = len(lines)
    for _ in range(_MAX_ATTEMPTS):
        try:
            with warnings.catch_warnings(action="ignore"):  # About escapes in the model's strings.
                return ast.parse("\n".join(lines[:end])).body, "\n".join(lines[end:])
        except SyntaxError as error:
            end = min(error.lineno or 1, end) - 1
        except (ValueError, RecursionError, MemoryError):
            break
    return [], source


def _main_block(blocks: Sequence[_Block], used: set[str], *, is_named: bool) -> _Block | None:
    """The first that defines the function, unless it is only a sketch or the prose takes it back."""
    candidates = [block for block in blocks if _functions(block.statements) & used]
    if not candidates and not is_named:
        candidates = [block for block in blocks if _functions(block.statements)]
    main = None
    for block in candidates:
        if main is None:
            main = block
        elif _functions(block.statements) & _functions(main.statements) and not _is_sketch(block, used):
            main = block if _is_sketch(main, used) or _RETRACTION.search(block.introduction) else main
    return main


def _is_sketch(block: _Block, used: set[str]) -> bool:
    """Whether the function gives nothing back, as a bare signature or an indented example does not."""
    functions = [node for node in block.statements if isinstance(node, ast.FunctionDef) and node.name in used]
    results = (ast.Return, ast.Yield, ast.YieldFrom)
    return bool(functions) and not any(isinstance(n, results) for one in functions for n in ast.walk(one))


def _program(main: _Block, blocks: Sequence[_Block], used: set[str]) -> list[ast.stmt]:
    """The main block up to its last definition, less its demonstrations, and whatever that needs."""
    everything = [node for block in blocks for node in block.statements]
    last = max(at for at, node in enumerate(main.statements) if _is_definition(node))
    kept = set(_without_demonstrations(main.statements[: last + 1]))
    own_names = set[str]().union(*map(_bound_names, main.statements))
    others = [block for block in blocks if block is not main and not block.continues_prompt]
    needed, pending = set[str](), used.union(*map(_free_names, kept))
    while pending:
        name = pending.pop()
        needed.add(name)
        for block in [main] if name in own_names else others:
            makers = [node for node in block.statements if _makes(node, name)]
            if block is main or any(name in _bound_names(node) for node in makers):
                kept.update(makers)
                pending |= set[str]().union(*map(_free_names, makers)) - needed
                break
    program = [node for node in everything if node in kept or _imports_everything(node)]
    return sorted(program, key=lambda node: getattr(node, "module", "") != "__future__")


def _without_demonstrations(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Leave out what calls the program's own functions, reads or prints, and what builds on that."""
    shown = _functions(statements) | {"input", "print"}
    for node in statements:
        if _is_definition(node) or not (isinstance(node, ast.Assert) or _free_names(node) & shown):
            yield node
        else:
            shown |= _bound_names(node)


def _makes(node: ast.stmt, name: str) -> bool:
    """Whether a statement gives `name` its value, or fills it in, as `table[n] = 1` and `xs.append(1)` do."""
    if _is_definition(node):
        return name in _bound_names(node)
    if isinstance(node, ast.Assert) or "__name__" in _free_names(node) or hasattr(builtins, name):
        return False
    changed = (_changed(part) for part in ast.walk(node))
    return name in _bound_names(node) or any(isinstance(one, ast.Name) and one.id == name for one in changed)


def _changed(node: ast.AST) -> ast.expr | None:
    """The object that an assignment to a part, or a method called for its effect, changes."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        target = node.value.func
    elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        target = node
    else:
        return None
    if not isinstance(target, ast.Subscript | ast.Attribute):
        return None
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    return target


def _is_definition(node: ast.stmt) -> bool:
    return isinstance(node, _IMPORTS) or bool(_functions([node]))


def _imports_everything(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.ImportFrom)
        and node.names[0].name == "*"
        and node.module in sys.stdlib_module_names
    )


def _returns(statements: Iterable[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) for node in statements)


def _functions(statements: Iterable[ast.stmt]) -> set[str]:
    """The names of the functions, classes and lambdas that these statements define."""
    functions = (
        node
        for node in statements
        if isinstance(node, _FUNCTIONS)
        or (isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda))
    )
    return set[str]().union(*map(_bound_names, functions))


def _used_by(tests: str) -> set[str]:
    """The names that the tests read, and leave to the program to define."""
    statements = _parse_start(tests)[0]
    return set[str]().union(*map(_free_names, statements)).difference(*map(_bound_names, statements))


def _bound_names(statement: ast.stmt) -> set[str]:
    """The global names that a top-level statement assigns."""
    names, nodes = set[str](), list[ast.AST]([statement])
    while nodes:
        node = nodes.pop()
        if isinstance(node, _FUNCTIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            nodes += ast.iter_child_nodes(node)
    return names


def _free_names(statement: ast.stmt) -> set[str]:
    """The global names that a top-level statement reads."""
    source = _unparse([statement]) or ""
    try:
        with warnings.catch_warnings(action="ignore"):
            tables = [symtable.symtable(source, "output", "exec")]
    except (SyntaxError, ValueError, RecursionError):
        return set()
    names = set[str]()
    for table in tables:
        tables += table.get_children()
        symbols = (one for one in table.get_symbols() if one.is_global())
        names.update(one.get_name() for one in symbols if one.is_referenced() or one.is_declared_global())
    return names


def _unparse(statements: Sequence[ast.stmt]) -> str | None:
    try:
        return "\n".join(map(ast.unparse, statements))
    except (ValueError, RecursionError):
        return None
