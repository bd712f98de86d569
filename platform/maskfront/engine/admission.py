"""Checks that a request can run on a model. It needs no weights, so callers use it before loading any."""

from maskfront.backbones.description import Description
from maskfront.engine.request import Request
from maskfront.errors import UserError


def check_request(description: Description, request: Request) -> None:
    recipe, part = request.recipe, request.part
    description.check_fits(request.prompt_ids, recipe.length)
    if description.info.predicts_next and not len(request.prompt_ids):
        raise UserError(f"model '{description.info.name}' continues a text, so its prompt cannot be empty.")
    if conflict := recipe.conflict(description.info, part, request.steering_part):
        raise UserError(conflict)
    if recipe.steering and not recipe.steering.attributes:
        raise UserError("steering has no target. Give some, such as `attributes: {sentiment: positive}`.")
    for method in recipe.fitted:
        given = request.steering_part if method is recipe.steering else part
        if not (given and given.backbone == description.info.identity):
            raise UserError(
                f"{method.name} needs a part fitted for this backbone. Make one with "
                f"`maskfront fit {method.needs.part} --model {description.info.name} --task TASK`."
            )
