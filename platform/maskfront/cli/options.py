"""Options that several commands share."""

from typing import Annotated, Any

import typer

Model = Annotated[str, typer.Option("--model", help="A hub id, a folder, or tiny.")]
Task = Annotated[str, typer.Option("--task", help="A task's name, or its settings as inline YAML.")]
Out = Annotated[
    str | None,
    typer.Option(
        "--out",
        help="The folder for the results, or an s3:// or gs:// URI.",
        show_default="under MASKFRONT_HOME",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the spec, as in budget.trials=16."),
]
Stored = Annotated[
    str,
    typer.Argument(
        metavar="DIR|NAME",
        help="A sweep's folder or a published name. Add :TRIAL or :ROLE to pick one of its recipes.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def task_settings(text: str) -> Any:
    from maskfront.config.settings import parse_yaml

    return parse_yaml(text, "--task").data
