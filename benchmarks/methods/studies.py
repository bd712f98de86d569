"""What is compared: three models, each with a task and its sizes, and the arms that are tuned on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from maskfront import plugins
from maskfront.backbones.info import BackboneInfo
from maskfront.methods import Recipe
from maskfront.search.space import Space

SEED = 0


@dataclass(frozen=True)
class Study:
    model: str
    tasks: Mapping[int, Mapping[str, Any]]
    """By the length of the canvas. The search and the fits have the shortest."""
    trials: int
    search: int
    holdout: int
    longer: int
    """Held-out items at each of the other lengths."""
    points: int
    """The most points of an arm's search front that are run on held-out items."""
    decodes_at_once: int
    fits: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The fitters' settings. A part that is not listed ships with the model."""
    ranges: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By rule, in place of its own."""
    block: int | None = None
    """For a block model. The others decode in one block."""

    @property
    def length(self) -> int:
        return min(self.tasks)

    def plain(self, length: int) -> Recipe:
        return Recipe.model_validate({"rule": "quota", "length": length, "block": self.block or length})


def _log(low, high):
    return {"low": low, "high": high, "log": True}


# ModernBERT is rarely confident, so within their own ranges most rules would only take the fallback.
# Each bar on confidence reaches down to a tenth of its usual lowest value, and the bars on entropy, drift
# and logit gaps loosen tenfold too. `factor` bounds (n + 1)(1 - c), so at 8 it lets half of the canvas pass.
_BASES = {
    "threshold": {"tau": _log(0.05, 0.99)},
    "localleap": {"tau": _log(0.08, 0.99), "tau_relaxed": _log(0.05, 0.99)},
    "dawn": {"tau_high": _log(0.085, 0.99), "tau_induce": _log(0.05, 0.9), "tau_low": _log(0.05, 0.9)},
}
_WIDENED = _BASES | {
    "axon": {"base": _BASES},
    "asrd": {"tau": _log(0.04, 0.95)},
    "wino": {"tau": _log(0.04, 0.9), "tau_verify": _log(0.05, 0.99)},
    "klass": {"tau": _log(0.05, 0.95), "epsilon": _log(1e-3, 1)},
    "tracelock": {"theta": _log(0.05, 0.999)},
    "learn2pd": {"theta": _log(0.08, 0.995)},
    "eb": {"gamma": _log(0.01, 30)},
    "factor": {"factor": {"low": 0.2, "high": 8}},
    "prophet": {"gap_early": _log(0.4, 12), "gap_mid": _log(0.2, 12), "gap_late": _log(0.05, 12)},
    "focore_a": {"tau": _log(1e-3, 0.69)},
    "hierarchy": {"tau": _log(0.07, 0.99), "tau_low": _log(0.03, 0.99), "tau_remask": [0, 0.03, 0.3]},
    "credit": {"tau": _log(0.05, 0.995)},
}

STUDIES = {
    "tiny": Study(
        "tiny",
        {size: {"name": "puzzles", "size": size} for size in (16, 24, 32)},
        trials=16,
        search=64,
        holdout=300,
        longer=150,
        points=4,
        decodes_at_once=4096,
    ),
    "tiny-block": Study(
        "tiny-block",
        {64: {"name": "chains"}},
        trials=12,
        search=32,
        holdout=150,
        longer=150,
        points=3,
        decodes_at_once=1024,
        fits={"tracelock": {"prompts": 400}, "learn2pd": {"prompts": 400}},
        block=16,
    ),
    "modernbert": Study(
        "answerdotai/ModernBERT-base",
        {length: {"name": "continuation"} for length in (16, 32)},
        trials=6,
        search=6,
        holdout=16,
        longer=6,
        points=2,
        decodes_at_once=64,
        fits={"tracelock": {"prompts": 32, "keep_fraction": 1.0}, "learn2pd": {"prompts": 32}},
        ranges=_WIDENED,
    ),
}


@dataclass(frozen=True)
class Arm:
    rule: str
    guidance: str | None = None

    def space(self, study: Study) -> Space:
        given = {"rule": {self.rule: study.ranges.get(self.rule, {})}, "guidance": self.guidance or "none"}
        return Space(given, study.plain(study.length))

    def runs_on(self, model: BackboneInfo) -> bool:
        return plugins.load("rules", self.rule)().needs.runs_on(model.paradigm)

    @property
    def start(self) -> dict[str, Any]:
        """The defaults. CFG's own strength of 0 is no guidance, so it starts from LLaDA's usual 0.5."""
        strength = {"omega": 0.5} if self.guidance == "cfg" else {}
        return {"rule": {"name": self.rule}, "guidance": {"name": self.guidance or "none", **strength}}


_SAMPLERS = ("mdlm", "sedd")
"""They reveal at random, for variety, and make no claim to speed."""
_RULES = [name for name in plugins.names("rules") if plugins.load("rules", name)().needs.runs_on("masked")]
ARMS = {name: Arm(name) for name in _RULES if name not in _SAMPLERS} | {
    "focore_a": Arm("focore_a", "focore"),
    "cfg": Arm("quota", "cfg"),
    "focore": Arm("quota", "focore"),
    "focore+threshold": Arm("threshold", "focore"),
    "focore+axon": Arm("axon", "focore"),
}
