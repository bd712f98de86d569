"""The interface that tasks are written against. It loads without torch."""

from maskfront.config.settings import NearbyPath
from maskfront.tasks.prompt_template import PromptTemplate
from maskfront.tasks.tables import Row, read_lines, read_table
from maskfront.tasks.task import Item, Labelled, Pools, Published, Score, Scored, Scorer, Task

__all__ = [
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
    "read_lines",
    "read_table",
]
