"""The interface that tasks are written against. It loads without torch."""

from maskfront.settings import NearbyPath
from maskfront.tasks.task import Item, Pools, Published, Score, Scorer, Task

__all__ = ["Item", "NearbyPath", "Pools", "Published", "Score", "Scorer", "Task"]
