"""Parses hand-written YAML or JSON into plain data and the line number of each key."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

from maskfront.errors import UserError

KeyPath = tuple[str | int, ...]
Lines = dict[KeyPath, int]

MAX_DEPTH, MAX_NODES = 32, 20_000
_TOO_LARGE = f"more than {MAX_DEPTH} levels or {MAX_NODES:,} values. Simplify it."
_TAG = "tag:yaml.org,2002:"
_TAB_WIDTHS = (2, 4, 8)
_HINTS = {
    r"'\t'": "Indent with spaces, not tabs.",
    "escape": "Put text that has backslashes, such as a Windows path or a pattern, in single quotes.",
    "mapping values": "Check the indentation and the space after each colon, and quote text that has ': '.",
    "another document": "Keep one document in the file.",
}


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 does: `1e-3` is a number, and `no`, `007` and `2024-01-02` are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012
    _composed = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Counted as they are parsed, keys included, because parsing is what takes the time.
        self._composed += 1
        if self._composed > 2 * MAX_NODES:
            raise OverflowError
        return super().compose_node(parent, index)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        """Join the surrogate pairs of JSON's escapes, which PyYAML leaves apart."""
        return str(self.construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")


_Loader.add_constructor(f"{_TAG}str", _Loader.construct_text)
for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.inf)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_kind}", re.compile(f"(?:{_pattern})$"), None)


def load_yaml(text: str, origin: str, *, numbered: bool) -> tuple[Any, Lines]:
    """Parse `text`. `numbered` says that `origin` is a file, whose errors get line numbers."""
    text = _normalise_spacing(text)
    try:
        return _load_with_tabs(text, origin)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if numbered and error.problem_mark else ""
        opened = f" from line {error.context_mark.line + 1}" if numbered and error.context_mark else ""
        context = f" ({error.context}{opened})" if error.context and error.context_mark else ""
        hints = (hint for sign, hint in _HINTS.items() if sign in str(error.problem))
        hint = next(hints, "Fix the YAML there.")
        raise UserError(f"{origin}{line}: {error.problem}{context}. {hint}") from None
    except (OverflowError, RecursionError):
        raise UserError(f"{origin}: {_TOO_LARGE}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # A bad `!!tag` gives any.
        raise UserError(f"{origin}: not readable as YAML ({str(error).splitlines()[0]}).") from None


def _normalise_spacing(text: str) -> str:
    """Replace no-break spaces in indents and, in JSON, remove tabs and `//` comments."""
    text = re.sub(r"(?m)^[ \xa0]*(- |-\xa0)?([\w.-]+:\xa0)?", lambda lead: lead[0].replace("\xa0", " "), text)
    uncommented = re.sub(r"(?m)^[ \t]*//.*", "", text)
    return uncommented.replace("\t", " ") if uncommented.lstrip().startswith("{") else text


def _load_with_tabs(text: str, origin: str) -> tuple[Any, Lines]:
    """Load YAML, accepting tabs if every usual tab width gives the same data."""
    try:
        return _load(text, origin)
    except yaml.MarkedYAMLError as error:
        if r"'\t'" in str(error.problem):
            with suppress(yaml.YAMLError):
                first, *others = (_load(text.expandtabs(width), origin) for width in _TAB_WIDTHS)
                if all(other == first for other in others):
                    return first
        raise


def _load(text: str, origin: str) -> tuple[Any, Lines]:
    loader = _Loader(text)
    root = loader.get_single_node()
    if root is None:
        return None, {}
    lines: Lines = {}
    _record_lines(root, (), lines, origin)
    return loader.construct_document(root), lines


def _record_lines(node: yaml.Node, path: KeyPath, lines: Lines, origin: str) -> None:
    """Record each key's line, and refuse duplicates. Aliases are followed, so the limits cover them."""
    if len(path) > MAX_DEPTH or len(lines) > MAX_NODES:
        raise UserError(f"{origin}: {_TOO_LARGE}")
    children: Sequence[tuple[str | int, yaml.Node, yaml.Node]] = ()
    if isinstance(node, yaml.MappingNode):
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key should be a plain name, and text that starts with a brace needs quotes"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    for name, mark, child in children:
        line = mark.start_mark.line + 1
        if (*path, name) in lines:
            raise UserError(
                f"{origin}, line {line}: the key '{name}' is given twice (first on line "
                f"{lines[*path, name]}). Keep one."
            )
        lines[*path, name] = line
        _record_lines(child, (*path, name), lines, origin)
