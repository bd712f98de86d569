"""Writes a release's `MLmodel` file, with which `mlflow.pyfunc.load_model` opens it."""

from pathlib import Path

_LOADER = "maskfront.serving.pyfunc"
"""Published versions name this module, so it cannot move."""
_PARAMS = {"max_tokens": "long", "temperature": "double", "top_p": "double", "seed": "long"}


def write_mlmodel(folder: Path, run_id: str) -> None:
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    params = [ParamSpec(name, kind, None) for name, kind in _PARAMS.items()]
    params += [ParamSpec("stop", "string", [], (-1,)), ParamSpec("apply_prompt", "boolean", None)]
    model = Model(folder.name, run_id, signature=ModelSignature(params=ParamSchema(params)))
    config = dict.fromkeys(["point", "model", "device"])
    model.add_flavor("python_function", loader_module=_LOADER, config=config)
    model.save(str(folder / "MLmodel"))
