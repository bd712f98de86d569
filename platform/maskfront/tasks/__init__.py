"""The interface that tasks are written against. It loads without torch."""

from maskfront.settings import NearbyPath
from maskfront.tasks.tables import Row, read_lines, read_table
from maskfront.tasks.task import Item, Pools, Published, Score, Scorer, Task

__all__ = [
    "Item",
    "NearbyPath",
    "Pools",
    "Published",
    "Row",
    "Score",
    "Scorer",
    "Task",
    "read_lines",
    "read_table",
]
