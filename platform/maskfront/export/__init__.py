"""Exports a recipe to another serving engine. The engines themselves are plug-ins: `maskfront.targets`."""

from maskfront.export.target import Launch, NotExportable, RecipeKeys, Served, Target, Translation

__all__ = ["Launch", "NotExportable", "RecipeKeys", "Served", "Target", "Translation"]
