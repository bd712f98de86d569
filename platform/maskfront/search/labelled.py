"""A task's labelled texts, as a fitter takes them."""

from maskfront.backbones.description import Description
from maskfront.errors import UserError
from maskfront.fitting.fitter import Fitter, Texts
from maskfront.tasks import Task


def labelled_ids(fitter: Fitter, task: Task, model: Description) -> Texts:
    """Empty unless the fitter reads labels."""
    return {
        attribute: {name: [model.encode(text, chat=False) for text in some] for name, some in classes.items()}
        for attribute, classes in (task.labelled() if fitter.reads_labels else {}).items()
    }


def check_fit(fitter: Fitter, model: Description, texts: Texts) -> None:
    if objection := fitter.objection(model.info, texts):
        raise UserError(objection)
