"""How long a prompt may be by default, for a model whose config allows more than it was trained on."""

import pytest

from maskfront.registry.loaded_release import LoadedRelease
from maskfront.registry.packaging import pack
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.requests import prepare_request
from maskfront.serving.options import Options
from tests.backbones.folders import copied
from tests.models import GOLDEN
from tests.serving.fronts import point, swept
from tests.serving.test_requests import read


@pytest.mark.parametrize(
    ("canvas", "limit", "most"), [(128, None, 1920), (2048, None, 1024), (128, 3000, 3000), (128, 50, 50)]
)
@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_dream_takes_2048_positions_unless_the_server_is_told_otherwise(tmp_path, canvas, limit, most):
    dream = copied(GOLDEN / "dream", tmp_path / "dream", max_position_embeddings=131072)
    edition = LoadedRelease.of_package(
        pack(swept(tmp_path / "sweep", [point(0, {"length": canvas})], model=dream))
    )

    def ask(tokens):
        options = Options(name="puzzles", max_prompt_tokens=limit)
        return prepare_request(read(prompt=[5] * tokens), edition, edition.recipes[0], options, "float32")

    assert ask(most).prompt_tokens == most
    with pytest.raises(ApiError, match=f"room for {most} tokens"):
        ask(most + 1)
