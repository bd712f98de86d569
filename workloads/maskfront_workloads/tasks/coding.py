"""What HumanEval and MBPP share: the consent to run generated code, and the scorer that runs it."""

import warnings
from collections.abc import Sequence
from typing import Literal, Self

import pydantic

from maskfront.config.settings import SettingError
from maskfront.errors import UserError
from maskfront.tasks import Item, Pools, Score, Scorer
from maskfront_workloads.tasks import sandbox
from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.markup import END_TOKENS
from maskfront_workloads.tasks.programs import find_program, first_program


class Problem(pydantic.BaseModel):
    """An item's reference."""

    test: str = pydantic.Field(pattern=r"\S")
    prompt: str = ""
    """The imports, signature and docstring that an output may continue."""
    entry_point: str | None = pydantic.Field(None, pattern=r"^\w+$")
    """If given, `test` defines `check`, which is called with this function."""
    solution: str | None = None

    @classmethod
    def of(cls, reference: object, place: str) -> "Problem":
        try:
            return cls.model_validate(reference)
        except pydantic.ValidationError:
            wanted = "a mapping with code under `test`, and for HumanEval `prompt` and `entry_point`"
            raise malformed(reference, place, wanted) from None


class PassesTests(ItemScorer):
    def __init__(self, limits: sandbox.Limits, stops: Sequence[str]) -> None:
        self._limits, self._stops = limits, stops
        # Otherwise a sandbox that cannot run anything would look like a model that gets everything wrong.
        trial = sandbox.run(["import decimal, heapq"], limits)
        if not trial.finished:
            raise UserError(
                "the sandbox cannot run a program that only imports the standard library. Raise `memory_mb`, "
                "or run as the user who owns this Python installation."
            )
        if not trial.isolated:
            warnings.warn(
                "this system grants no namespaces, so generated code can reach the network and change "
                "your files. Run it in a container that has neither.",
                stacklevel=2,
            )

    def score_one(self, item: Item, output: str) -> Score:
        problem = Problem.of(item.reference, item.place)
        program = self.program(problem, output)
        if program is None:
            return marks(None)
        # The prompt runs first even if the output is a whole function, which may lean on its imports.
        opening = find_program(problem.prompt) or ""
        call = f"check({problem.entry_point})" if problem.entry_point else ""
        return marks(sandbox.run([opening, program, problem.test, call], self._limits).finished)

    def program(self, problem: Problem, output: str) -> str | None:
        opening, name = problem.prompt, problem.entry_point
        return find_program(output, opening=opening, name=name, stops=self._stops, tests=problem.test)


class WholeCompletion(PassesTests):
    """As the harness: the prompt and the completion up to a stop string are run as they stand."""

    def program(self, problem: Problem, output: str) -> str | None:
        completion = cut(output, (*(self._stops or ["[DONE]"]), *END_TOKENS))
        return problem.prompt + completion if completion.strip() else None


class FirstBlock(PassesTests):
    def program(self, problem: Problem, output: str) -> str | None:
        return first_program(output, opening=problem.prompt, name=problem.entry_point)


class Coding(Benchmark):
    allow_code_execution: bool = False
    cpu_seconds: int = pydantic.Field(10, ge=1, le=3600)
    """For one output and all its tests."""
    memory_mb: int = pydantic.Field(2048, ge=64, le=1 << 20)
    protocol: Literal["harness", "opencompass", "dream"] | None = None
    """By default `opencompass` in a chat, and else `harness`."""
    grading: Literal["published"] | None = None
    """Read outputs as the protocol's own scorer does, faults included. `check` sets this."""

    scorer_corrections = (
        "It now takes helpers from other blocks, reads indented fences, and passes over drafts and examples.",
    )

    @pydantic.model_validator(mode="after")
    def _check_grading(self) -> Self:
        if self.grading and not self.protocol:
            raise SettingError("say whose scorer that is: set `protocol` too.", "grading")
        return self

    @property
    def length(self) -> int:
        return 512

    @property
    def isolation(self) -> Literal["process"]:
        return "process"

    @property
    def stops(self) -> Sequence[str]:
        """Where a function's body ends, for an output that continues the prompt."""
        return ()

    def load(self, *, chat: bool, seed: int) -> Pools:
        self._require_consent()
        return super().load(chat=chat, seed=seed)

    def scorer(self) -> Scorer:
        self._require_consent()
        published = WholeCompletion if self.protocol == "harness" else FirstBlock
        kind = published if self.grading else PassesTests
        return kind(sandbox.Limits(self.cpu_seconds, self.memory_mb << 20), self.stops)

    def ideal_output(self, item: Item) -> str | None:
        return Problem.of(item.reference, item.place).solution

    def _require_consent(self) -> None:
        if not self.allow_code_execution:
            raise UserError(
                f"{self.name} is scored by running the code that the model writes. To allow that, set "
                "`allow_code_execution: true` in the task, or pass --allow-code-execution to `score`. "
                "docs/tasks.md says what the sandbox does not protect against."
            )
