"""How many passes the recipes ask for, against how many the memo leaves to run. A count, not a timing."""

from maskfront.backbones.backbone import load_backbone
from maskfront.config.spec import read_spec
from maskfront.engine.engine import Engine
from maskfront.engine.request import Request
from maskfront.sweeps.planning.planner import make_plan

from .workload import draw


def count(spec):
    plan = make_plan(read_spec(spec), None)
    backbone = load_backbone(plan.model, device="cpu", dtype=plan.spec.dtype)
    engine = Engine(backbone, memo_bytes=plan.spec.workers.memo_mb << 20)
    requests = [
        Request(case.prompt_ids, recipe, (plan.spec.seed, int(case.id, 16), 0), plan.part(recipe.rule))
        for case in plan.items.search
        for recipe in draw(plan)
    ]
    decoded = list(engine.decode(requests))
    return {
        "asked": sum(one.passes for one in decoded),
        "run": engine.passes_run,
        "outputs": len(requests),
        "distinct": len(
            {(tuple(ask.prompt_ids), one.text) for ask, one in zip(requests, decoded, strict=True)}
        ),
    }
