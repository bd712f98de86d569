"""Tokenises a task's labelled texts for a fitter, and checks that the fit can run."""

from maskfront import plugins
from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.fitting.fitter import Fitter, Texts
from maskfront.tasks import Task

_MOST_CHARACTERS = 1 << 20
"""A fitter reads only the start of a text, and tokenising a huge one would exhaust the memory."""


def labelled_ids(fitter: Fitter, task: Task, model: Description) -> Texts:
    """Tokenise the task's labelled texts. Empty unless the fitter reads labels."""

    def encode(text: str) -> list[int]:
        assert model.tokenizer, "a model without one is refused with the task's items"
        return [*model.info.opening, *model.tokenizer.encode(text[:_MOST_CHARACTERS])]

    return {
        attribute: {name: [encode(text) for text in some] for name, some in classes.items()}
        for attribute, classes in (task.labelled() if fitter.reads_labels else {}).items()
    }


def check_fit(fitter: Fitter, model: Description, texts: Texts) -> None:
    if model.info.paradigm not in fitter.paradigms:
        raise UserError(
            f"{plugins.name_of('fit', type(fitter))} is not defined for '{model.info.name}' "
            f"({model.info.family}), so there is nothing to fit. Use a model that fills in masks."
        )
    objection = fitter.objection(model.info, texts)
    if objection:
        raise UserError(objection)
