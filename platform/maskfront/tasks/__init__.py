"""The interface that tasks are written against. It loads without torch."""

from maskfront.config.settings import NearbyPath
from maskfront.tasks.outputs import read_outputs
from maskfront.tasks.prompt_template import PromptTemplate
from maskfront.tasks.prompts import (
    PROMPT_NAMES,
    PROMPT_PATHS,
    last_reply,
    prompt_of,
    read_prompts,
    reply_in,
    warn_of_unused,
)
from maskfront.tasks.tables import Row, read_lines, read_table
from maskfront.tasks.task import Item, Labelled, Pools, Published, Score, Scored, Scorer, Task

__all__ = [
    "PROMPT_NAMES",
    "PROMPT_PATHS",
    "Item",
    "Labelled",
    "NearbyPath",
    "Pools",
    "PromptTemplate",
    "Published",
    "Row",
    "Score",
    "Scored",
    "Scorer",
    "Task",
    "last_reply",
    "prompt_of",
    "read_lines",
    "read_outputs",
    "read_prompts",
    "read_table",
    "reply_in",
    "warn_of_unused",
]
