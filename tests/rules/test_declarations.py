"""What the methods declare is true: the combinations that they allow decode, and their ranges are valid."""

import itertools
import subprocess
import sys
from random import Random

import pytest

from maskfront import plugins
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from maskfront.methods import Choice, FittedRule, Methods, Range
from maskfront.methods.parameters import declaration
from tests.models import MASKED_RULES, backbone, request
from tests.rules.bench import PROMPT

RULES = [name for name in MASKED_RULES if not issubclass(plugins.load("rules", name), FittedRule)]
OTHER_NEEDS = [
    {"name": "saber", "variant": "dream"},
    {"name": "axon", "base": "threshold", "first_steps_only": True},
    {"name": "prophet", "region_start": 1},
]
GUIDANCE = [None, {"name": "cfg", "omega": 0.5}, {"name": "focore"}]


def should_be_refused(model, rule, guidance, cache):
    reads_behind_the_block = rule in ("axon", "dawn", "saber", OTHER_NEEDS[2]) or guidance == GUIDANCE[2]
    return (
        (cache != "none" and reads_behind_the_block)
        or (rule, cache) == ("prophet", "dual")
        or (rule, model) == ("wino", "dream")
        or (rule == "focore_a" and guidance != GUIDANCE[2])
    )


@pytest.mark.parametrize(
    ("model", "temperature"), [*itertools.product(["llada", "dream"], [0, 0.7]), ("mdlm", 0.7), ("sedd", 0)]
)
def test_every_combination_decodes_or_is_refused_beforehand(model, temperature):
    engine, jobs = Engine(backbone(model), memo_bytes=1 << 26), []
    for rule, guidance, cache in itertools.product(RULES + OTHER_NEEDS, GUIDANCE, ("none", "prefix", "dual")):
        one = request(
            PROMPT[:3], rule, guidance=guidance, cache=cache, length=9, block=5, temperature=temperature
        )
        if should_be_refused(model, rule, guidance, cache):
            with pytest.raises(UserError):
                engine.submit(one)
        else:
            jobs.append(engine.submit(one))
    while engine.busy:
        engine.step()
    for job in jobs:
        decoded, recipe = job.result(), job.request.recipe
        assert min(decoded.commit_steps) >= 0, recipe.key
        assert "overdue_steps" not in decoded.counts, recipe.key
        assert decoded.steps <= decoded.passes <= decoded.steps * (2 if recipe.guidance else 1), recipe.key
        last_pass = recipe.rule.name == "sedd"
        assert "revoked" in decoded.counts or decoded.steps <= recipe.length + last_pass, recipe.key


def draw(group, name, context, rng):
    """A method with each searched parameter at one end of its domain."""
    chosen, given = dict(context), {"name": name}
    for key, field in plugins.load(group, name).model_fields.items():
        declared, chosen[key] = declaration(field), field.default
        match declared.domain(chosen) if declared.has_effect(chosen) and not declared.legacy_only else None:
            case Range(low, high, scale):
                assert low <= high, (name, key, chosen)
                assert low > 0 or scale == "linear", (name, key)
                chosen[key] = given[key] = rng.choice([low, high])
            case Choice(values):
                chosen[key] = given[key] = rng.choice(values)
            case Methods(names):
                chosen[key] = given[key] = draw(group, rng.choice(names), context, rng)
    return given


@pytest.mark.parametrize(("length", "block"), [(1, 1), (3, 2), (8, 8)])
def test_the_corners_of_every_search_space_decode_and_read_back(length, block):
    rng, info, requests = Random(0), backbone("llada").info, []
    for name, temperature, guidance in itertools.product(RULES, (0, 1), ("cfg", "focore")):
        context = {"length": length, "block": block, "temperature": temperature}
        methods = draw("rules", name, context, rng), draw("guidance", guidance, context, rng)
        requests.append(request(PROMPT, methods[0], guidance=methods[1], **context))
    requests = [one for one in requests if not one.recipe.conflict(info)]
    for one, decoded in zip(requests, Engine(backbone("llada")).decode(requests), strict=True):
        resolved = one.recipe.resolved(info)
        assert request(PROMPT, **resolved.as_dict()).recipe.resolved(info).key == resolved.key
        assert min(decoded.commit_steps) >= 0, resolved.key


def test_every_method_loads_without_torch():
    script = (
        "import sys; from maskfront import plugins\n"
        "[plugins.load(group, name) for group in ('rules', 'guidance') for name in plugins.names(group)]\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
