"""Checks that a request can run on a model. It needs no weights, so callers use it before loading any."""

from maskfront.backbones.description import Description
from maskfront.engine.request import Request
from maskfront.errors import UserError


def check_request(description: Description, request: Request) -> None:
    recipe, part = request.recipe, request.part
    description.check_fits(request.prompt_ids, recipe.length)
    if conflict := recipe.conflict(description.info, part):
        raise UserError(conflict)
    if (kind := recipe.rule.needs.part) and not (part and part.backbone == description.info.identity):
        raise UserError(
            f"{recipe.rule.name} needs a part fitted for this backbone. "
            f"Make one with `maskfront fit {kind} --model {description.info.name} --task TASK`."
        )
