"""Lists the public surface of whichever maskfront is imported. As a script, it prints a snapshot.

The surface has two sections, and each entry is a string of words. In `names`, no word may go missing.
`signatures` holds parameters as Python writes them; the keys of a file are keyword-only parameters.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
import typing
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock, patch

import pydantic
import typer
import yaml
from typer.testing import CliRunner

import maskfront
import maskfront_workloads
from maskfront import checkout, plugins
from maskfront.cli import app

MODULES = [
    "maskfront",
    *(f"maskfront.{name}" for name in ("methods", "tasks", "fitting", "statistics", "errors", "testing")),
    "maskfront.records.front",
    "maskfront.studies.result",
]
PLUGIN_GROUPS = ("rules", "guidance", "steering", "tasks", "fit", "backbones")
JSON_COMMANDS = ("list --json", "generate --model tiny --json shuffle")
INTERNAL = {
    "Spec": ("config.spec", "search.spec"),
    "shipped_specs": ("config.spec", "search.spec"),
    "Manifest": ("records.manifest",),
    "Release": ("registry.release", "records.release"),
    "make_app": ("serving.api.routes", "serving.routes"),
    "CompletionBody": ("serving.api.bodies", "serving.bodies"),
    "ChatBody": ("serving.api.bodies", "serving.bodies"),
    "Options": ("serving.options",),
    "Metrics": ("serving.metrics",),
}
"""Where the code that defines a public format is now, and where it was in the snapshot's commit."""


def internal(name):
    for module in INTERNAL[name]:
        with suppress(ModuleNotFoundError):
            return getattr(import_module(f"maskfront.{module}"), name)
    raise LookupError(f"{name} has moved. Add its module to INTERNAL.")


def exports(module_name):
    """`__all__`, or else the public classes, functions and constants that the module defines."""
    module = import_module(module_name)
    own = (
        name
        for name, value in vars(module).items()
        if name[0] != "_" and (name.isupper() or getattr(value, "__module__", None) == module_name)
    )
    return {name: getattr(module, name) for name in getattr(module, "__all__", None) or own}


def literal(value):
    """A default as one word, or `...` if it is an object."""
    plain = isinstance(value, str | int | float | tuple | list | dict | None)
    return re.sub(r"\s", "", repr(value)).replace("'", '"') if plain and len(repr(value)) <= 40 else "..."


def parameters(function):
    words = []
    for one in inspect.signature(function).parameters.values():
        if one.kind in (one.KEYWORD_ONLY, one.VAR_POSITIONAL) and "*" not in words:
            words.append("*")
        if one.name not in ("self", "cls") and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            words.append(one.name if one.default is one.empty else f"{one.name}={literal(one.default)}")
    return words


def annotation_parts(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from annotation_parts(argument)


def is_model(value):
    return inspect.isclass(value) and issubclass(value, pydantic.BaseModel)


class Surface:
    def __init__(self):
        self.names, self.signatures = {}, {}
        self.add_python()
        self.add_plugins()
        self.add_commands()
        self.add_server()
        self.add_model("spec", internal("Spec"))
        self.add_model("sweep.json", internal("Manifest"))
        self.add_model("release.json", internal("Release"))
        self.names["shipped specs"] = list(internal("shipped_specs")())

    def add_python(self):
        for module in MODULES:
            self.names[module] = list(exports(module))
            for name, value in exports(module).items():
                if inspect.isclass(value):
                    self.add_class(f"{module}.{name}", value)
                elif inspect.isfunction(value):
                    self.signatures[f"{module}.{name}"] = parameters(value)
                elif typing.get_origin(value) is typing.Literal:
                    self.names[f"{module}.{name}"] = list(typing.get_args(value))
        model = type(maskfront.load("tiny"))
        for method in ("generate", "request", "generate_many"):
            self.signatures[f"maskfront.load().{method}"] = parameters(getattr(model, method))
        self.signatures["maskfront.serving.app:build"] = parameters(
            pkgutil.resolve_name("maskfront.serving.app:build")
        )

    def add_class(self, path, kind):
        if is_model(kind):
            self.add_model(path, kind)
        elif dataclasses.is_dataclass(kind) or inspect.isfunction(kind.__init__):
            self.signatures[path] = parameters(kind)
        members = set()
        for base in kind.__mro__:
            if base.__module__.startswith("maskfront"):
                members |= {*vars(base), *inspect.get_annotations(base)}
                if inspect.isfunction(vars(base).get("__init__")) and not dataclasses.is_dataclass(base):
                    with suppress(OSError):
                        members |= set(re.findall(r"self\.(\w+)", inspect.getsource(base.__init__)))
        members = sorted(name for name in members if not name.startswith(("_", "model_config", "model_post")))
        self.names[path] = members
        for name in members:
            member = getattr(kind, name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                self.signatures[f"{path}.{name}"] = parameters(member)

    def add_model(self, path, model):
        """Nested models go by the key that holds them, so their classes may be renamed."""
        self.signatures[path] = ["*"]
        for key, field in model.model_fields.items():
            self.signatures[path].append(key if field.is_required() else f"{key}={literal(field.default)}")
            for part in annotation_parts(field.annotation):
                if typing.get_origin(part) is typing.Literal:
                    self.names.setdefault(f"{path}.{key}", []).extend(map(str, typing.get_args(part)))
                elif is_model(part):
                    self.add_model(f"{path}.{key}", part)

    def add_plugins(self):
        root = Path(maskfront_workloads.__file__).parent
        for init in sorted(root.glob("**/__init__.py")):
            package = ".".join(init.parent.relative_to(root.parent).parts)
            self.names[package] = [module.name for module in pkgutil.iter_modules([str(init.parent)])]
        for group in PLUGIN_GROUPS:
            points = checkout.distribution().entry_points.select(group=f"maskfront.{group}")
            self.names[f"entry points {group}"] = [
                f"{point.name}={point.value.removeprefix('maskfront_workloads.')}" for point in points
            ]
            for point in points:
                if is_model(plugins.load(group, point.name)):
                    self.add_model(f"{group} {point.name}", plugins.load(group, point.name))

    def add_commands(self):
        with patch.object(
            typer.Typer, "__call__", autospec=True
        ) as called:  # `fit` builds its commands late.
            CliRunner().invoke(app, ["fit"], catch_exceptions=False)
        for prefix, group in (("maskfront", app), ("maskfront fit", called.call_args.args[0])):
            for name, command in typer.main.get_command(group).commands.items():
                arguments, flags = [], []
                for one in command.params:
                    default = "" if one.required else f"={literal(one.default)}"
                    if one.param_type_name == "argument":
                        arguments.append(f"ARG{len(arguments) + 1}{default}")
                    else:
                        flags += [flag + default for flag in (*one.opts, *one.secondary_opts)]
                self.signatures[f"{prefix} {name}"] = [*arguments, "*", *flags]
        for command in JSON_COMMANDS:
            self.names[f"maskfront {command}"] = list(json.loads(CliRunner().invoke(app, command).stdout))
        source = "".join(path.read_text() for path in Path(maskfront.__file__).parent.glob("**/*.py"))
        self.names["environment"] = sorted(set(re.findall(r"[\"'](MASKFRONT_[A-Z_]+)[\"']", source)))

    def add_server(self):
        make_app = internal("make_app")
        routes = make_app(*(MagicMock() for _ in parameters(make_app))).routes
        for method in ("GET", "POST"):
            self.names[f"HTTP {method}"] = [route.path for route in routes if method in route.methods]
        self.names["HTTP metrics"] = [one.name for one in internal("Metrics")("replica").registry.collect()]
        self.add_model("HTTP completion", internal("CompletionBody"))
        self.add_model("HTTP chat", internal("ChatBody"))
        self.add_model("serve args", internal("Options"))

    def snapshot(self):
        """As YAML. A nested model or an inherited method is written once, under its first path."""
        sections = {}
        for section, entries in vars(self).items():
            kept, seen = sections.setdefault(section, {}), set()
            for path, words in entries.items():
                text = " ".join(words)
                identity = text if len(words) > 6 and " " not in path else (path.rpartition(".")[2], text)
                if identity not in seen:
                    kept[path] = text
                seen.add(identity)
        return yaml.safe_dump(sections, sort_keys=False, width=100)


def signature_breaks(old, new):
    """Yield each way in which a call that fitted `old` could fail, or change its meaning, with `new`."""

    def parse(words):
        names = [word.partition("=")[0] for word in words]
        defaults = {word.partition("=")[0]: word.partition("=")[2] for word in words if word != "*"}
        return names[: names.index("*")] if "*" in names else names, defaults

    (old_order, old_defaults), (new_order, new_defaults) = parse(old), parse(new)
    if new_order[: len(old_order)] != old_order:
        yield f"the positional parameters were {old_order}, and are {new_order}"
    for name, default in old_defaults.items():
        if name not in new_defaults:
            yield f"{name} is gone"
        elif default and default != new_defaults[name]:
            yield f"the default of {name} was {default}, and is {new_defaults[name] or 'gone'}"
    for name, default in new_defaults.items():
        if name not in old_defaults and not default:
            yield f"{name} is new and required"


if __name__ == "__main__":
    print("# The public surface at commit 2575e02, printed by surface.py. Do not edit it to pass a test.")
    print(Surface().snapshot(), end="")
