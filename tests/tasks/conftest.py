import json

import pytest


@pytest.fixture
def jsonl(tmp_path):
    """Writes rows as JSON Lines, and gives the path."""

    def write(*rows, name="items.jsonl"):
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return str(tmp_path / name)

    return write
