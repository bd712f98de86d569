"""Reads and validates the spec: the YAML file that describes a sweep."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.backbones.info import DType
from maskfront.config.load import Load
from maskfront.config.settings import Document, NearbyPath, SettingError, Settings, read_yaml
from maskfront.config.validation import blaming
from maskfront.config.workers import Workers
from maskfront.errors import UserError, suggest
from maskfront.evaluation.metrics import COSTS, UNDER_LOAD, Objective, has_item_losses, objective
from maskfront.fitting import Fitter
from maskfront.fitting.fitter import fitter_class
from maskfront.methods import Range, Recipe
from maskfront.methods.files import in_module_form
from maskfront.methods.method import EDITION
from maskfront.methods.recipe import authors_recipe
from maskfront.search.grid import ranges
from maskfront.search.space import Space
from maskfront.tasks.task import AnyTask

SEARCH_KEYS = (
    *("aim", "space", "start_from", "finalists", "sampler", "scheduler"),
    *("max_concurrent_trials", "racing", "budget"),
)
"""The keys that mean nothing where fixed recipes are compared."""
STUDY_AXES = ("model", "task", "seed")
_USUAL_BLOCK = 32
_WIDEST_TOLERANCE = 0.04
_IMPORT_PATH = r"[\w.]+:[\w.]+"
_FIRST_SCREENED = 4
EDGE, GRID = "edge", "grid"
SAMPLERS = (EDGE, "tpe", "tpe_independent", "nsga2", "nsga3", "gp", "qmc", "random", GRID)


class Items(Settings):
    search: int | None = pydantic.Field(None, ge=0)
    """By default 200, or a third of a small data set."""
    holdout: int | None = pydantic.Field(None, ge=0)
    """By default 1,000, or all that are left."""
    holdout_offset: int = pydantic.Field(0, ge=0)
    """Held-out items to pass over, for a fresh holdout after an inconclusive one."""
    timing: int = pydantic.Field(32, ge=1)
    """How many items each finalist is timed on."""
    ranking: int = pydantic.Field(20, ge=0)
    """How many items a judge ranks the finalists on."""


class Budget(Settings):
    """The search ends at whichever limit comes first. Each counts all runs of the folder."""

    trials: int = pydantic.Field(64, ge=1)
    """If it is not given, `decodes` takes its place. `aim: ship` has a default for those."""
    decodes: int | None = pydantic.Field(None, ge=1, exclude_if=lambda value: value is None)
    """Of the search items. A trial starts only if all its items would fit, but the baseline always runs."""
    hours: float | None = pydantic.Field(None, gt=0)
    gpu_hours: float | None = pydantic.Field(None, gt=0)
    """For the whole sweep. The search keeps back what it expects the timing and the confirmation to take."""


class Racing(Settings):
    """A trial stops on evidence that it leads some point of the front by less than `quality` and `cost`."""

    quality: float | None = pydantic.Field(None, ge=0, lt=1)
    """By default half the margin, up to 0.04. It is 0 where the best quality is to be recommended."""
    cost: float = pydantic.Field(0.1, ge=0, lt=1)
    """As a share of the rival's."""
    risk: float = pydantic.Field(0.2, gt=0, le=0.5)
    """Maximum probability of wrongly stopping a trial that leads every rival by more than the tolerance."""
    first: int = pydantic.Field(16, ge=1)
    """The items of the first rung. With `aim: ship` it is 4 by default."""


class Limit(Settings):
    min: float | None = None
    max: float | None = None

    @pydantic.model_validator(mode="after")
    def _is_satisfiable(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them.")
        return self

    def excess(self, value: float) -> float:
        """Positive if the limit is broken."""
        under = -float("inf") if self.min is None else self.min - value
        return under if self.max is None else max(under, value - self.max)


class Spec(Settings):
    name: str = pydantic.Field("sweep", pattern=r"^\w[\w .+-]{0,99}$")
    model: NearbyPath
    dtype: DType = "auto"
    task: AnyTask
    items: Items = Items()
    repeats: int = pydantic.Field(1, ge=1, le=1000)
    """Seeds for each item, for recipes that sample."""
    objectives: tuple[str, ...] = pydantic.Field(("quality", "latency"), min_length=2, max_length=3)
    constraints: dict[str, Limit] = pydantic.Field(default_factory=dict)
    concurrency: int = pydantic.Field(16, ge=1, le=256)
    """The clients at which `throughput` is taken. `load.clients` sets it too."""
    load: Load | None = pydantic.Field(None, exclude_if=lambda value: value is None)
    """The traffic to measure under. Objectives, constraints and the recommendation then use its figures."""
    price_per_hour: float | None = pydantic.Field(None, gt=0, exclude_if=lambda value: value is None)
    """Of one replica."""
    baseline: Recipe = pydantic.Field(default_factory=Recipe)
    margin: float | None = pydantic.Field(None, ge=0, lt=1)
    """The loss of quality that is accepted. By default the least that the holdout can certify."""
    recommend: Literal["fastest", "best"] = "fastest"
    """Which of the confirmed points to recommend. `best` is the one of the highest quality."""
    aim: Literal["ship", "front", "methods"] | None = None
    """One recipe to ship, the whole front, or each method's best. Planning settles the default."""
    space: dict[str, Any] | None = None
    target: str | None = pydantic.Field(None, exclude_if=lambda value: value is None)
    """A serving engine, such as `sglang` or `vllm`. Only recipes that export to it are run."""
    start_from: tuple[NearbyPath | dict[str, Any], ...] = ()
    """Sweep folders, published versions and recipes to try first and to learn from."""
    fit: dict[str, dict[str, Any]] = pydantic.Field(default_factory=dict)
    """Settings of the fitters, by kind."""
    finalists: int = pydantic.Field(10, ge=2)
    """The most points of the front to time and confirm."""
    sampler: str = "tpe"
    """One of `SAMPLERS`, or an Optuna sampler as `module:attr`. Trials that are screened use `edge`."""
    scheduler: str | None = None
    """A Tune scheduler as `module:attr`, which takes the place of racing."""
    callbacks: tuple[str, ...] = ()
    """Tune callbacks or `SweepCallback`s, each as `module:attr`."""
    max_concurrent_trials: int | None = pydantic.Field(None, ge=1, le=512)
    """By default it follows the number of workers."""
    racing: Racing | bool = True
    budget: Budget = Budget()
    workers: Workers = Workers()
    seed: int = pydantic.Field(0, ge=0, lt=2**32)

    @property
    def goals(self) -> list[Objective]:
        return [self.goal(name) for name in self.objectives]

    def goal(self, name: str) -> Objective:
        return objective(name, {**self.task.metrics, **self.task.summary_metrics}, self.repeats)

    @property
    def wants_throughput(self) -> bool:
        return bool(self.load) or "throughput" in (*self.objectives, *self.constraints)

    @property
    def unraceable(self) -> list[str]:
        return [name for name in self.objectives if not has_item_losses(name)]

    @property
    def is_screened(self) -> bool:
        """Whether the aim is a best recipe, so that trials are judged beside a leader and not a front."""
        return self.aim in ("ship", "methods")

    @property
    def race(self) -> Racing | None:
        """How trials are raced, if they are."""
        if self.unraceable or self.scheduler or not self.racing or self.sampler == GRID:
            return None
        return self.racing_settings

    @property
    def racing_settings(self) -> Racing:
        """With the aim's defaults, whether or not trials are raced."""
        racing = self.racing if isinstance(self.racing, Racing) else Racing()
        if self.is_screened and "first" not in racing.model_fields_set:
            return racing.model_copy(update={"first": _FIRST_SCREENED})
        return racing

    def why_not_to_ship(self) -> str | None:
        """What in this spec only `aim: front` can serve."""
        others = [name for name in self.objectives if name != "quality"]
        if len(self.objectives) > 2 or len(others) > 1 or others[0] not in COSTS or self.unraceable:
            return "`objectives` must be quality and one of latency, throughput, passes and steps"
        if isinstance(self.racing, Racing) and self.racing.model_fields_set & {"quality", "cost"}:
            return "`racing.quality` and `racing.cost` have no part in it"
        return None

    @property
    def searched_constraints(self) -> dict[str, Limit]:
        """Those that the search has an estimate for. The others are checked on the finalists alone."""
        return {name: limit for name, limit in self.constraints.items() if name not in UNDER_LOAD}

    @property
    def cost_limits(self) -> dict[str, float]:
        """By metric, the most that the constraints allow of a cost that each item has."""
        limits: dict[str, float] = {}
        for name, limit in self.constraints.items():
            most = (limit.min and 1 / limit.min) if name == "throughput" else limit.max
            metric = name.removesuffix("_p95").removesuffix(
                "_p99"
            )  # A mean over the limit leaves little hope.
            if metric in COSTS and most and most > 0:
                limits[metric] = min(most, limits.get(metric, most))
        return limits

    @property
    def screened(self) -> list[str]:
        """The metrics that `aim: ship` screens trials on."""
        return ["quality", *(name for name in self.objectives if name != "quality"), *self.cost_limits]

    def race_within(self, margin: float) -> Racing | None:
        """As `race`, with its tolerance in quality filled in."""
        racing = self.race
        if racing is None or racing.quality is not None:
            return racing
        quality = 0 if self.recommend == "best" else min(_WIDEST_TOLERANCE, margin / 2)
        return racing.model_copy(update={"quality": quality})

    def excesses(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """For each constraint, by how much a trial's metrics break it. Up to 0, it holds."""
        limits = self.searched_constraints.items()
        return {name: limit.excess(metrics[self.goal(name).estimated]) for name, limit in limits}

    def for_model(self, model: Description) -> Self:
        """This spec, with the gaps of its baseline filled as the authors of the model's family decode."""
        if not (authors := authors_recipe(model)):
            return self
        given = {key: getattr(self.baseline, key) for key in self.baseline.model_fields_set}
        return self.model_copy(update={"baseline": Recipe(**{**authors, **given})})

    def baseline_recipe(self) -> Recipe:
        """The baseline, at the space's longest length, or the task's, unless it gives its own."""
        given = dict(self.baseline) if "baseline" in self.model_fields_set else {"block": _USUAL_BLOCK}
        if "length" not in self.baseline.model_fields_set:
            lengths = Space(self.space, Recipe(length=self.task.length)).domains["length"]
            given["length"] = int(lengths.high) if isinstance(lengths, Range) else max(lengths.values)
        return Recipe(**given).aimed(self.task.steering_targets())

    def search_space(
        self, model_block: int | None = None, edition: int = EDITION, is_legacy: bool = False
    ) -> Space:
        baseline, targets = self.baseline_recipe(), self.task.steering_targets()
        return Space(self.space, baseline, targets, model_block, edition, is_legacy, self.sampler == GRID)

    def fitter(self, kind: str) -> Fitter:
        with blaming("fit", kind):
            return fitter_class(kind).model_validate(self.fit.get(kind, {}))

    def as_dict(self) -> dict[str, Any]:
        # Keys that a finished folder may lack are left out unless given, so that it stays finished.
        optional = {"sampler", "racing", "scheduler", "callbacks", "max_concurrent_trials", "start_from"}
        unsaid = optional - self.model_fields_set | (set() if self.is_screened else {"aim"})
        rest = self.model_dump(mode="json", exclude={"task", "baseline", *unsaid})
        return {**rest, "task": self.task.as_dict(), "baseline": self.baseline_recipe().as_dict()}

    @pydantic.field_validator("sampler", "scheduler", "callbacks", mode="before")
    @classmethod
    def _names_an_object(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        built_in = SAMPLERS if info.field_name == "sampler" else ()
        for name in given if isinstance(given, list | tuple) else filter(None, [given]):
            if name not in built_in and not re.fullmatch(_IMPORT_PATH, str(name)):
                hint = f" {suggest(name, built_in)}" if built_in else ""
                raise ValueError(f"'{name}' is unknown.{hint} Name an object of your own as module:attr.")
        return [given] if info.field_name == "callbacks" and isinstance(given, str) else given

    @pydantic.field_validator("target")
    @classmethod
    def _is_a_known_target(cls, given: str | None) -> str | None:
        if given is not None and given not in plugins.names("targets"):
            raise ValueError(f"'{given}' is unknown. {suggest(given, plugins.names('targets'))}")
        return given

    @pydantic.field_validator("start_from", mode="before")
    @classmethod
    def _as_a_list(cls, given: Any) -> Any:
        sources = given if isinstance(given, list | tuple) else [] if given is None else [given]
        for index, source in enumerate(sources):
            if not (source and isinstance(source, str | Path | Mapping)):
                raise SettingError(
                    f"should be a folder, NAME@VERSION or a recipe, not {source!r:.80}.", index
                )
        return [str(source) if isinstance(source, Path) else source for source in sources]

    @pydantic.field_validator("space", mode="before")
    @classmethod
    def _finds_named_files(cls, given: Any) -> Any:
        return in_module_form(given)

    @pydantic.field_validator("racing", mode="before")
    @classmethod
    def _as_one_kind(cls, given: Any) -> Any:
        """Choose the member of the union here, so that an error does not name it as if it were a key."""
        if not isinstance(given, bool | Mapping | Racing):
            raise ValueError(f"should be true, false or a mapping such as {{risk: 0.1}}, not {given!r:.80}.")
        return given if isinstance(given, bool) else Racing.model_validate(given)

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, names in (("objectives", self.objectives), ("constraints", self.constraints)):
            for name in names:
                with blaming(key):
                    self.goal(name)
        self._check_load()
        if len(set(self.objectives)) < len(self.objectives):
            raise SettingError(f"an objective is given twice. Choose from {', '.join(COSTS)}.", "objectives")
        if "racing" in self.model_fields_set and self.racing and self.unraceable:
            raise SettingError(
                f"trials cannot be raced on {self.unraceable[0]}, only on quality, pass@k, latency, "
                "throughput, passes and steps. Make it a constraint, or leave `racing` out.",
                "racing",
            )
        if self.is_screened and (reason := self.why_not_to_ship()):
            raise SettingError(f"for '{self.aim}', {reason}. Change that, or set `aim: front`.", "aim")
        with blaming("space"):
            space = self.search_space()
        if space.is_grid:
            self._check_grid(space)
        if conflict := space.baseline.conflict():
            raise SettingError(conflict, "baseline")
        for kind in self.fit:
            self.fitter(kind)
        return self

    def _check_grid(self, space: Space) -> None:
        for path in ranges({**space.domains, **space.entries}):
            raise SettingError("a grid needs the range's `step`. Add it, or list the values.", "space", *path)
        for key in {"racing", "start_from"} & self.model_fields_set:
            if getattr(self, key):
                raise SettingError("a grid runs its own cells, each in full. Leave it out.", key)

    def _check_load(self) -> None:
        if clients := self.load and self.load.clients:
            if "concurrency" in self.model_fields_set and self.concurrency != clients:
                raise SettingError(
                    f"differs from the {clients} of `load.clients`. Leave it out.", "concurrency"
                )
            vars(self)["concurrency"] = clients
        for name in UNDER_LOAD:
            if name in self.objectives:
                raise SettingError(
                    f"{name} is known too late to search on. Make it a constraint.", "objectives"
                )
            if name in self.constraints and not self.load:
                raise SettingError(
                    "is measured under traffic. Give a `load`, as in {clients: 16}.", "constraints", name
                )
        if self.price_per_hour and not self.load:
            raise SettingError(
                "a cost depends on the traffic. Give a `load`, as in {clients: 16}.", "price_per_hour"
            )
        if "cost_per_million_tokens" in self.constraints and not self.price_per_hour:
            raise SettingError(
                "needs the `price_per_hour` of a replica. Give it.", "constraints", "cost_per_million_tokens"
            )


def shipped_specs(kind: Literal["", "studies"] = "") -> dict[str, Path]:
    """The sweeps, or the studies, that ship. A wheel has them inside the package, a checkout at its root."""
    package = Path(__file__).parents[1]
    folders = (package / "search_spaces", package.parents[1] / "search_spaces")
    folder = next((folder for folder in folders if folder.is_dir()), folders[0])
    return {path.stem: path for path in sorted((folder / kind).glob("*.yaml"))}


def read_spec(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Spec:
    return parse_spec(read_document(source, overrides))


def parse_spec(document: Document) -> Spec:
    if key := study_key(document):
        raise document.error(
            "this makes a study of several sweeps, which only `sweep` runs. Describe one sweep here.", (key,)
        )
    return document.parse_as(Spec)


def study_key(document: Document) -> str | None:
    """The first key that makes a document a study of several sweeps, if any does."""
    listed = (key for key in STUDY_AXES if isinstance(document.data.get(key), list | tuple))
    return next(listed, "study" if "study" in document.data else None)


def read_document(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Document:
    """The keys in a file, a shipped spec or a mapping, with `KEY=VALUE` overrides applied."""
    if isinstance(source, Mapping):
        document = Document(copy.deepcopy(dict(source)), "spec")
    else:
        shipped = shipped_specs() | shipped_specs("studies")
        path = Path(source) if Path(source).is_file() else shipped.get(str(source).removesuffix(".yaml"))
        if path is None:
            raise UserError(f"'{source}' is neither a file nor a shipped spec. {suggest(source, shipped)}")
        document = read_yaml(path)
        if not isinstance(document.data, dict):
            raise UserError(f"{path}: a spec is a mapping with at least the keys `model` and `task`.")
        safe_name = "".join(c if c.isalnum() or c in "-.+" else "_" for c in path.stem)[:99].lstrip("-.+")
        document.data.setdefault("name", safe_name or "sweep")
    for assignment in overrides:
        document.override(assignment)
    return document
