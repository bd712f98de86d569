"""Hashes the code of a user's own methods, as sweeps and releases store them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from maskfront import plugins, user_code
from maskfront.fingerprints import fingerprint
from maskfront.methods.method import Method


@dataclass(frozen=True)
class CodeHash:
    value: str
    """Of the method's file and of the user's modules that it imports."""
    file_only: str
    """What release 0.1.0 stored. It equals `value` if the file imports none."""

    def matches(self, stored: str) -> bool:
        return stored in (self.value, self.file_only)


def code_hash(kind: type[Method]) -> CodeHash | None:
    """Hash and pin a method's code. None for one that comes with maskfront."""
    source = plugins.own_source(kind.group, kind)
    if not source:
        return None
    return CodeHash(fingerprint(source.hex()), fingerprint(user_code.without_imports(source).hex()))


def with_nested(methods: Iterable[Method]) -> Iterator[Method]:
    """Each method, followed by the methods that it takes as parameters."""
    for method in methods:
        yield method
        yield from with_nested(value for _, value in method if isinstance(value, Method))
