"""Serving `tiny-block`. test_production_guide.py has the whole path, from a sweep to a server."""

import maskfront
from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.packaging import pack
from maskfront.serving.api.requests import prepare_request
from maskfront.serving.options import Options
from tests.serving.fronts import point, swept
from tests.serving.test_requests import read


def test_served_requests_share_their_prefix(tmp_path):
    edition = LoadedRelease.of_package(
        pack(swept(tmp_path / "sweep", [point(0, {"block": 4})], model="tiny-block"))
    )
    (choice,) = prepare_request(
        read(prompt=[5] * 40), edition, edition.recipes[0], Options(name="puzzles"), "float32"
    ).choices
    engine = maskfront.load("tiny-block").engine
    first, second = (next(engine.decode([choice.request])) for _ in range(2))
    assert engine.rows_run == first.work.rows + second.work.rows - 32
