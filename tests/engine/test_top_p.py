"""A recipe's `top_p` restricts what is sampled, whatever the rule."""

import numpy as np
import pytest

from maskfront.engine.engine import Engine
from tests.models import backbone, request
from tests.rules.bench import PROMPT, distributions, logits, path


@pytest.mark.parametrize("rule", ["threshold", "dream"])
def test_samples_follow_the_renormalised_nucleus(rule):
    model, temperature, top_p, draws = backbone("llada"), 4, 0.5, 500
    tempered = distributions("llada", logits("llada", [*PROMPT, model.info.mask_id]) / temperature)[-1]
    order = np.argsort(-tempered)
    nucleus = order[: np.searchsorted(tempered[order].cumsum(), top_p) + 1]
    requests = (
        request(PROMPT, rule, length=1, temperature=temperature, top_p=top_p, seed=seed)
        for seed in range(draws)
    )
    shares = np.bincount([one.ids[0] for one in Engine(model).decode(requests)], minlength=160) / draws
    assert len(nucleus) > 2
    assert set(np.flatnonzero(shares)) == set(nucleus)
    np.testing.assert_allclose(shares[nucleus], tempered[nucleus] / tempered[nucleus].sum(), atol=0.06)


def test_a_nucleus_of_one_token_decodes_as_temperature_0_does():
    rule = {"name": "threshold", "tau": 0.6}
    assert path("llada", rule, temperature=2, top_p=1e-6) == path("llada", rule)


def test_it_is_part_of_a_key_only_where_it_has_an_effect():
    def key(**settings):
        return request(PROMPT, "quota", **settings).recipe.resolved(backbone("llada").info).key

    assert key(top_p=0.5) == key()
    assert "top_p" not in key(temperature=1)
    assert '"top_p": 0.5' in key(temperature=1, top_p=0.5)
