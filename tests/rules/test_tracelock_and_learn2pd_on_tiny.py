"""The parts that ship with `tiny` belong to it, and do their job at the rules' default settings."""

from functools import cache

import pytest

from maskfront.engine.engine import Engine
from maskfront.methods import Part
from maskfront_workloads.tasks.puzzles import Puzzles
from maskfront_workloads.tiny import CHECKPOINT
from maskfront_workloads.tiny.puzzles import is_solved
from tests.models import backbone, request


@cache
def outcome(rule, fitted=True):
    """How many of 24 puzzles are solved, and the decodes."""
    tiny = backbone("tiny")
    part = Part.load(CHECKPOINT / "parts" / f"{rule}.safetensors", rule, tiny.info) if fitted else None
    prompts = [item.prompt for item in Puzzles(count=24).load(chat=True, seed=7).test]
    requests = (
        request(tiny.description.encode(prompt), rule, part=part, stop_at_eos=True) for prompt in prompts
    )
    decodes = list(Engine(tiny).decode(requests))
    return sum(is_solved(prompt, one.text) for prompt, one in zip(prompts, decodes, strict=True)), decodes


@pytest.mark.parametrize("rule", ["tracelock", "learn2pd"])
def test_a_shipped_part_saves_passes_and_keeps_the_quality(rule):
    (solved, decodes), (plainly_solved, plain) = outcome(rule), outcome("quota", fitted=False)
    assert solved >= plainly_solved - 2
    assert sum(one.passes for one in decodes) < 0.65 * sum(one.passes for one in plain)
    assert all(one.counts["accepted"] for one in decodes)
