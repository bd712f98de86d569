"""The contents of `front.json`: what a sweep found."""

from typing import Any, Literal, Self

import pydantic

from maskfront.config.load import Load

FORMAT = 1
"""Of every file in a sweep folder. Raise it only together with a migration in `folder.py`."""
Bounds = tuple[float, float]
Cost = Literal["latency", "throughput"]
_LEAST_GAIN = 1.02
"""A smaller ratio of two timings is within their noise."""


class _Record(pydantic.BaseModel):
    # Fields that a later release adds within one format must not stop an earlier one from reading.
    model_config = pydantic.ConfigDict(extra="ignore", ser_json_inf_nan="strings")


class Comparison(_Record):
    """A point against the baseline, item by item, on the held-out items."""

    difference: float
    interval: Bounds
    p_value: float
    wins: int
    losses: int
    better: bool
    tested: bool
    """False if the sequence of tests had stopped before it reached this point."""
    items_to_settle: int | None = None
    """For an inconclusive point, the size of a fresh holdout that would settle it, if any would."""


class LoadLevel(_Record):
    """One replica with this many clients."""

    clients: int
    requests_per_s: float
    p50_s: float
    p95_s: float


class UnderLoad(_Record):
    """Measured on one replica under the spec's `load`, with an allowance for the server's overhead."""

    requests: int
    mean_s: float
    p50_s: float
    p95_s: float
    p99_s: float
    first_token_p95_s: float
    requests_per_s: float
    tokens_per_s: float
    """Answer tokens only."""
    cost_per_million_tokens: float | None = None
    """From `price_per_hour`. Under a rate it includes the time that a replica stands idle."""
    replicas: int | None = None
    """The fewest that hold the `rate`."""
    held: bool = True
    """False if the spec has too few replicas. The figures are then those of one of `replicas`."""
    curve: list[LoadLevel] = []
    """Latency against throughput."""

    @property
    def metrics(self) -> dict[str, float]:
        """Under the names of the measurements that objectives and constraints refer to."""
        latencies = {"latency_s": self.mean_s, "latency_p95_s": self.p95_s, "latency_p99_s": self.p99_s}
        price = (
            {"cost_per_million_tokens": self.cost_per_million_tokens} if self.cost_per_million_tokens else {}
        )
        return latencies | {"first_token_p95_s": self.first_token_p95_s} | price


class Point(_Record):
    trial: int
    recipe: dict[str, Any]
    label: str
    method: str | None = None
    """With `aim: methods`, the method that it is the best of, such as `threshold` or `quota+focore`."""
    quality: float
    """On the held-out items; on the search items if the sweep has no holdout."""
    quality_interval: Bounds
    items: int | None = None
    """How many of the held-out items it ran, if its test ended early. A confirmed point has run them all."""
    search_quality: float | None
    latency_s: float
    """Measured: the mean seconds for one request, alone and warm, without the memo."""
    latency_interval: Bounds
    latency_p95_s: float
    speedup: float
    tokens_per_s: float
    """Answer tokens only."""
    throughput_rps: float | None = None
    """Measured requests a second at the spec's `concurrency`, if the spec asks for throughput."""
    under_load: UnderLoad | None = None
    changed: float | None = None
    """The share of its outputs that differ from the baseline's, on the same items as `quality`."""
    metrics: dict[str, float]
    """The task's metrics, `steps`, `passes` and `unreadable`, on the same items as `quality`."""
    average_rank: float | None = None
    verdict: Literal["confirmed", "worse", "inconclusive"]
    """The baseline is `confirmed` by definition."""
    comparison: Comparison | None = None
    broken_constraints: list[str] = []
    part: str | None = None
    """The fitted part that it was measured with, if the folder holds it, as a path within the folder."""
    steering_part: str | None = None

    @property
    def is_untested(self) -> bool:
        """It has no verdict because the tests had stopped at an earlier point."""
        return self.verdict == "inconclusive" and bool(self.comparison and not self.comparison.tested)

    def cost(self, by: Cost) -> float:
        """Measured seconds for a request, under the spec's `load` if it has one."""
        if by == "throughput" and self.throughput_rps:
            return 1 / self.throughput_rps
        return self.under_load.mean_s if self.under_load else self.latency_s

    @property
    def replicas_if_not_held(self) -> int:
        """For a point that does not hold the rate, the replicas that it needs. Else 0."""
        return (self.under_load.replicas or 0) if self.under_load and not self.under_load.held else 0

    def recipe_in(self, folder: str) -> dict[str, Any]:
        """The recipe, naming the very parts that it was measured with, in the sweep's folder or a copy."""
        parts = {"rule": self.part, "steering": self.steering_part}
        return self.recipe | {
            key: {**self.recipe[key], "part": f"{folder}/{part}"} for key, part in parts.items() if part
        }


class MethodSearch(_Record):
    """What one method's search took, not counting the baseline."""

    name: str
    trials: int
    decodes: int
    best: int | None
    """Its trial. None if none of its trials ran to the end."""


class GridCell(_Record):
    values: dict[str, Any]
    """By name, such as `guidance.focore.omega`, the parameters that had a choice."""
    trial: int


class Environment(_Record):
    model: str
    model_identity: str
    task: dict[str, Any]
    data_fingerprint: str
    scorer_fingerprint: str
    hardware: str
    device: str
    dtype: str
    workers: int
    """The most at one time."""
    versions: dict[str, str]


class WorkerUsage(_Record):
    """One worker, from when Ray placed it on a node until it ended."""

    node: str
    pid: int
    gpus: float
    visible_devices: str | None = None
    """Its `CUDA_VISIBLE_DEVICES`."""
    hardware: str | None = None
    """What it really ran on. None if it ended before it had loaded the model."""
    loads: int = 0
    decodes: int = 0
    seconds: float
    ended: Literal["finished", "idle", "lost", "failed"] | None = None


Shift = WorkerUsage
"""Its name in release 0.1.0."""


class Holdout(_Record):
    items: int
    margin: float
    looks: int
    """How many different fronts this folder has tested on any of these items, this one included.

    An earlier sweep that searched any of them counts as one more: one of `start_from`, or one whose spec or
    recipes `eval` was given.
    """
    exploratory: bool
    """True from the second look on: the error of 5% then no longer holds."""

    @property
    def within(self) -> str:
        """The margin in words, to follow "confirmed"."""
        return f"within {100 * self.margin:.3g} points"


class NoiseFloor(_Record):
    """The baseline decoded again in other batches. Differences this small mean nothing."""

    items: int
    outputs_changed: int
    quality_difference: float


class Changes(_Record):
    """A decode as what each step changed. Whole frames would grow with the square of the length."""

    length: int
    steps: list[list[tuple[int, str | None]]]
    """For each step, the positions that changed, with their new text. None is a mask."""

    @classmethod
    def of(cls, frames: list[list[str | None]]) -> Self:
        length = max(map(len, frames), default=0)
        before: list[str | None] = [None] * length
        steps = []
        for frame in frames:
            steps.append([(at, text) for at, text in enumerate(frame) if text != before[at]])
            before[: len(frame)] = frame
        return cls(length=length, steps=steps)


class Replay(_Record):
    """One decode by the recommended recipe, step by step."""

    format: int = FORMAT
    trial: int
    prompt: str
    frames: list[list[str | None]]
    """The text of each generated position after each step; None for a mask."""
    others: dict[int, Changes] = {}
    """By trial, the same prompt as the other points decode it."""


class Front(_Record):
    format: int = FORMAT
    name: str
    folder: str
    environment: Environment
    objectives: list[str]
    minimised: list[str] = []
    """The objectives of which less is better."""
    concurrency: int
    load: dict[str, Any] | None = None
    """The spec's."""
    recommend: Literal["fastest", "best"] = "fastest"
    aim: Literal["ship", "front", "methods"] = "front"
    trials: int
    search_items: int
    timed_items: int
    holdout: Holdout | None
    noise_floor: NoiseFloor | None
    baseline: Point
    recommended: Point
    front: list[Point]
    """Frozen before any held-out item was decoded. Fastest first."""
    best_default: Point | None = None
    """The cheapest untuned recipe that passes the margin's test alone, else the baseline.

    None without a holdout or a search that ran a default, and with `recommend: best`.
    """
    gain_over_defaults: float | None = None
    """Its measured cost over the recommendation's."""
    methods: list[MethodSearch] = []
    grid: list[GridCell] = []
    constraints: list[str] = []
    warnings: list[str]
    notes: list[str] = []
    """What the scorer says of itself, such as the accuracy of its classifiers."""
    gpu_hours: float = 0.0
    """That the workers held, over all runs of the folder."""
    shifts: list[WorkerUsage] = []

    @property
    def points(self) -> list[Point]:
        """The front, and the baseline if it is not on it."""
        on_front = any(point.trial == self.baseline.trial for point in self.front)
        return self.front if on_front else [*self.front, self.baseline]

    @property
    def recipe_to_ship(self) -> dict[str, Any]:
        return self.recommended.recipe_in(self.folder)

    @property
    def traffic(self) -> str | None:
        """The `load` in words, to follow "at"."""
        return str(Load.model_validate(self.load)) if self.load else None

    def verdict_of(self, point: Point) -> str:
        """A point's verdict as the tables word it."""
        if point.trial == self.baseline.trial:
            return "baseline"
        if all(point.trial != other.trial for other in self.points):
            return "for comparison"
        if point.is_untested or not self.holdout:
            return "not tested"
        return "not going to pass" if point.items and point.verdict == "inconclusive" else point.verdict

    def speedup(self, point: Point) -> float:
        """Over the baseline, under the `load` if there is one."""
        return self.baseline.cost("latency") / point.cost("latency") if point.under_load else point.speedup

    @property
    def has_tuning_gained(self) -> bool:
        """Whether the recommendation is faster than every untuned recipe, by more than a timing's noise."""
        return (self.gain_over_defaults or 0) >= _LEAST_GAIN

    @property
    def tuning_gain(self) -> str | None:
        """What tuning gained, in one sentence."""
        best, gain = self.best_default, self.gain_over_defaults
        if best is None or gain is None:
            return None
        is_baseline = best.trial == self.baseline.trial
        name = "the baseline" if is_baseline else f"trial {best.trial}, {best.label}"
        if best.trial == self.recommended.trial:
            return "Tuning gained nothing: the recommendation is " + (
                "the baseline." if is_baseline else "a method at its defaults."
            )
        if not self.has_tuning_gained:
            return (
                f"Tuning gained nothing: an untuned recipe within the margin is as fast or faster ({name})."
            )
        return f"Tuning made it {gain:.2f} times as fast as the best untuned recipe in the margin ({name})."

    @property
    def advice(self) -> str:
        """The recommendation in one sentence."""
        point, holdout = self.recommended, self.holdout
        if holdout is None:
            return "Keep the baseline for now: without held-out items, no point of the front is confirmed."
        within = f"{holdout.within} of"
        reused = "; exploratory, as they were used before" if holdout.exploratory else ""
        if self.recommend == "best" and point.trial == self.baseline.trial:
            allowed = (one for one in self.front if one.verdict == "confirmed" and not one.broken_constraints)
            if better := next((one for one in allowed if one.comparison and one.comparison.better), None):
                return (
                    f"Keep the baseline for now: it did best on the {self.search_items} search items, but "
                    f"trial {better.trial} did better on the {holdout.items} held-out ones. Search on more."
                )
            return (
                f"Keep the baseline: on {holdout.items} held-out items, no recipe that meets the constraints "
                "was confirmed to improve on it."
            )
        if self.recommend == "best" and point.comparison and point.comparison.better:
            return (
                f"Use trial {point.trial}, {point.label}: it raises quality from {self.baseline.quality:.3f} "
                f"to {point.quality:.3f} on {holdout.items} held-out items{reused}, at "
                f"{1 / self.speedup(point):.1f} times the baseline's latency."
            )
        if point.trial == self.baseline.trial:
            return (
                f"Keep the baseline: on {holdout.items} held-out items, no faster recipe that meets the "
                f"constraints was confirmed to be {within} its quality."
            )
        pace = f"{self.speedup(point):.1f} times as fast as the baseline" + f" at {self.traffic}" * bool(
            self.load
        )
        if needed := self.baseline.replicas_if_not_held:
            own = point.under_load.replicas if point.under_load else None
            pace = f"able to hold the rate with {own} of the baseline's {needed} replicas"
        return (
            f"Use trial {point.trial}, {point.label}: it is {pace} and confirmed {within} its quality "
            f"({point.quality:.3f} against {self.baseline.quality:.3f} on {holdout.items} held-out items"
            f"{reused})."
        )
