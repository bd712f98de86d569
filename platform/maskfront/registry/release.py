"""Defines `release.json`: a front, with all that it takes to decode it as it was measured."""

import json
from pathlib import Path
from typing import Annotated, Literal, get_args

import pydantic

from maskfront.errors import UserError
from maskfront.records.front import Environment, Holdout, Point
from maskfront.tasks import PromptTemplate

FORMAT = 2
"""Format 2 adds `apply_prompt`. A release without it is written as 1, so that older servers can take it."""
FILE_NAME = "release.json"
Role = Literal["recommended", "fastest", "best"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each is an alias in the registry, and names one point of the version that the alias is on."""


class Weights(pydantic.BaseModel):
    """A copy of a model that is a local folder, kept as the artifacts of a run."""

    run_id: Annotated[str, pydantic.Field(pattern=r"^\w+$")]
    files: list[Annotated[str, pydantic.Field(pattern=r"^[^/\\.][^/\\]*$")]]


class Backbone(pydantic.BaseModel):
    source: str
    """A hub id with its commit, a registered name, or a folder of the machine that published."""
    identity: str
    tokenizer: str | None = None
    """A hash of its files and of the chat template, which a folder's identity leaves out."""
    weights: Weights | None = None
    checksums: dict[str, str] = {}
    """Of a hub model's config and weights, by file, so that a copy in a folder is recognised offline."""


class Release(pydantic.BaseModel):
    format: int = 1
    name: str
    sweep: str
    """The id of the sweep, which its MLflow run has as the tag `maskfront.sweep`."""
    backbone: Backbone
    dtype: str
    chat: bool
    """Whether the task's prompts went through the chat template."""
    seed: int
    sources: dict[str, str] = {}
    """By name, a hash of the code of each method that is the user's own. The code itself is not stored."""
    roles: dict[Role, int]
    baseline: int
    points: list[Point]
    """Their `part` and `steering_part` are paths within the release, and are named after their digests."""
    environment: Environment
    holdout: Holdout | None
    example: str = ""
    """One of the task's prompts, as a client sends it."""
    prompt: PromptTemplate | None = None
    """What the task made of a question, if it can say."""
    apply_prompt: bool = False
    """Whether the server applies `prompt` to requests. Otherwise that is left to its clients."""
    held_out: Literal["held_out.parquet"] | None = None
    """The file with the points' held-out outputs. Release 0.1.0 stored none."""

    @property
    def is_exploratory(self) -> bool:
        """Whether the held-out items had been used before, so that the 5% error rate does not hold."""
        return bool(self.holdout and self.holdout.exploratory)

    def verdict_of(self, point: Point) -> str:
        """A point's verdict in words, with the margin if it is confirmed."""
        if point.verdict == "confirmed" and self.holdout:
            return f"confirmed {self.holdout.within}"
        return "not tested" if point.is_untested else point.verdict

    @property
    def named_points(self) -> dict[str, int]:
        return {str(role): trial for role, trial in self.roles.items()} | {"baseline": self.baseline}

    @property
    def part_files(self) -> list[str]:
        return sorted({file for point in self.points for file in (point.part, point.steering_part) if file})

    @pydantic.model_validator(mode="after")
    def _check_references(self) -> "Release":
        trials = {point.trial for point in self.points}
        if not trials >= {self.baseline, *(self.roles.get(role) for role in ROLES)}:
            raise ValueError("a role has no point")
        if any(file != part_file(Path(file).stem) for file in self.part_files):
            raise ValueError("a part lies outside the release")
        if self.apply_prompt and not self.prompt:
            raise ValueError("there is no prompt to apply")
        return self


def part_file(digest: str) -> str:
    return f"parts/{digest}.safetensors"


def read_release(path: Path, name: str) -> Release:
    """Read and validate a `release.json`. Errors call it `name`."""
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise UserError(f"{name} has format {data['format']}, from a later maskfront. Upgrade to use it.")
        return Release.model_validate(data)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"the {FILE_NAME} of {name} is damaged. Publish the sweep again.") from error
