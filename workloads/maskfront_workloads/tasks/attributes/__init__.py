"""Open-ended text, scored by how surely classifiers find the attributes that it was steered to."""

from maskfront_workloads.tasks.attributes.task import Attributes

__all__ = ["Attributes"]
