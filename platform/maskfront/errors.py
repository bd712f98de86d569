"""The one error that users are meant to see, and the wording that its messages share."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Input that the user can mend. The message names the place and the mend; the CLI exits with 2."""


def suggest(given: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(str(given), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."
