"""Stores and finds releases in MLflow's model registry.

A version is a whole front, and its files are a run's artifacts.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from maskfront.errors import UserError, suggest
from maskfront.fingerprints import fingerprint
from maskfront.registry.mlmodel import write_mlmodel
from maskfront.registry.names import NotPublished
from maskfront.registry.release import FILE_NAME, ROLES, Release, Weights, read_release
from maskfront.storage.home import home, writable_folder
from maskfront.tracking import client as tracking

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

_FORMAT_TAG, _REPLACED_TAG, _BACKBONE_TAG = (
    f"maskfront.{tag}" for tag in ("release", "replaced", "backbone")
)
_APPLIES_TAG, _PROMOTED_TAG = "maskfront.apply_prompt", "maskfront.promoted"
_RELEASE, _WEIGHTS = "release", "weights"


class RegistryDown(UserError):
    """The registry is unreachable, or returned an error."""


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str
    """Unlike the number, it is not given out again after a name has been deleted."""
    backbone: str
    replaced: int | None = field(compare=False)
    """The version that `recommended` was on when this one was published, or chosen by its number."""
    applies_prompt: bool = False

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"


class Registry:
    def __init__(self) -> None:
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")  # It draws one for each file.
        self.uri = tracking.tracking_uri()
        try:
            with self._mlflow_errors():
                self._client = tracking.connect()
        except tracking.UnsupportedStore as error:
            raise RegistryDown(str(error)) from error

    def __str__(self) -> str:
        return tracking.without_credentials(self.uri)

    def aliases(self, name: str) -> dict[str, Version]:
        with self._mlflow_errors():
            model = self._model(name)
            if not (model and _FORMAT_TAG in model.tags):
                known = [
                    one.name for one in self._client.search_registered_models() if _FORMAT_TAG in one.tags
                ]
                mend = suggest(name, known) if known else "Run `maskfront publish` on a sweep's folder."
                raise NotPublished(f"nothing is published as '{name}' in {self}. {mend}")
        versions = {number: self.version(name, int(number)) for number in set(model.aliases.values())}
        return {alias: versions[number] for alias, number in model.aliases.items()}

    def find(self, name: str, which: str | int) -> Version:
        """Look up a version by its number or an alias."""
        aliases = self.aliases(name)
        if isinstance(which, int):
            return self.version(name, which)
        if which not in aliases:
            raise NotPublished(f"'{name}' has no alias '{which}'. It has: {', '.join(sorted(aliases))}.")
        return aliases[which]

    def version(self, name: str, number: int) -> Version:
        with self._mlflow_errors(
            missing=f"'{name}' has no version {number}. `maskfront versions` lists them."
        ):
            found = self._client.get_model_version(name, str(number))
        if _FORMAT_TAG not in found.tags:
            raise NotPublished(f"version {number} of '{name}' was not made by `maskfront publish`.")
        return _version(found)

    def versions(self, name: str) -> list[Version]:
        """List a name's versions, newest first."""
        self.aliases(name)
        with self._mlflow_errors():
            found = self._client.search_model_versions(f"name = '{name}'")  # A name has no quote in it.
        return sorted(
            (_version(one) for one in found if _FORMAT_TAG in one.tags), key=lambda one: -one.number
        )

    def add(self, release: Release, files: Mapping[str, Path], note: str) -> Version:
        """Upload a release as a new version. No alias moves, so a failed upload changes nothing served."""
        client, name = self._client, release.name
        with self._mlflow_errors(), tempfile.TemporaryDirectory() as scratch:
            model = self._model(name)
            if model and _FORMAT_TAG not in model.tags:
                raise UserError(f"'{name}' is another kind of model in {self}. Choose a name with --name.")
            staged = Path(scratch) / _RELEASE
            staged.mkdir()
            (staged / FILE_NAME).write_text(release.model_dump_json(indent=2), encoding="utf-8")
            for relative, path in files.items():
                (staged / relative).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, staged / relative)
            run = client.create_run(self._experiment(), run_name=name).info
            write_mlmodel(staged, run.run_id)
            with tracking.long_transfer():
                client.log_artifacts(run.run_id, str(staged), _RELEASE)
            client.set_terminated(run.run_id)
            model = model or client.create_registered_model(name, {_FORMAT_TAG: "true"})
            points = {point.trial: point for point in release.points}
            tags = {
                _FORMAT_TAG: str(release.format),
                _BACKBONE_TAG: release.backbone.identity,
                _REPLACED_TAG: str(model.aliases.get("recommended", "")),
                _APPLIES_TAG: str(release.apply_prompt).lower(),
            }
            for role, trial in release.roles.items():
                tags[role] = f"{points[trial].label} ({release.verdict_of(points[trial])})"
            source = f"{run.artifact_uri}/{_RELEASE}"
            return _version(client.create_model_version(name, source, run.run_id, tags, description=note))

    def promote(self, version: Version, replacing: Version | None = None) -> None:
        """Move the aliases to a version. Give `replacing` to record it as the one that was served before."""
        client, name, number = self._client, version.name, str(version.number)
        with self._mlflow_errors():
            if self.was_moved_elsewhere(name):  # Its tag no longer says what was served before it.
                moved_to = client.get_registered_model(name).aliases["recommended"]
                client.set_model_version_tag(name, str(moved_to), _REPLACED_TAG, "")
            if replacing and replacing != version:
                client.set_model_version_tag(name, number, _REPLACED_TAG, replacing.number)
            for role in ROLES:
                client.set_registered_model_alias(name, role, number)
            client.set_registered_model_tag(name, _PROMOTED_TAG, number)

    def was_moved_elsewhere(self, name: str) -> bool:
        """Whether `recommended` is on another version than `promote` left it on."""
        model = self._model(name)
        if not (model and "recommended" in model.aliases):
            return False
        # Release 0.1.0 left no tag, but it moved all the aliases together.
        promoted = model.tags.get(_PROMOTED_TAG) or model.aliases.get("best")
        return str(model.aliases["recommended"]) != str(promoted)

    def add_weights(self, identity: str, files: Sequence[Path]) -> Weights:
        """Store a checkpoint's files, unless an earlier release has."""
        # The identity covers the weights and the config, but not the tokenizer or the chat template.
        key = fingerprint(identity, [file.read_bytes() for file in files if file.suffix != ".safetensors"])
        with self._mlflow_errors():
            experiment = self._experiment()
            query = f"tags.`{_BACKBONE_TAG}` = '{key}' and attributes.status = 'FINISHED'"
            stored = self._client.search_runs([experiment], query, max_results=1)
            if stored:
                run_id = stored[0].info.run_id
            else:
                run_id = self._client.create_run(experiment, None, {_BACKBONE_TAG: key}, _WEIGHTS).info.run_id
                with tracking.long_transfer():
                    for file in files:
                        self._client.log_artifact(run_id, str(file), _WEIGHTS)
                self._client.set_terminated(run_id)
        return Weights(run_id=run_id, files=[file.name for file in files])

    def release(self, version: Version) -> Release:
        return read_release(self._fetch(version.run_id, f"{_RELEASE}/{FILE_NAME}"), str(version))

    def file(self, version: Version, relative: str) -> Path:
        return self._fetch(version.run_id, f"{_RELEASE}/{relative}")

    def weights(self, weights: Weights) -> Path:
        """Download a stored checkpoint, and return its folder."""
        files = [self._fetch(weights.run_id, f"{_WEIGHTS}/{name}") for name in weights.files]
        return files[0].parent

    def has_local_artifacts(self, version: Version) -> bool:
        with self._mlflow_errors():
            return self._artifact_uri(version.run_id).startswith(("file:", "/"))

    def _fetch(self, run_id: str, artifact: str) -> Path:
        """Download an artifact, or return the cached copy. A run's artifacts never change."""
        path = home() / "releases" / "".join(filter(str.isalnum, run_id)) / artifact
        if path.is_file():
            return path
        folder = writable_folder(path.parent, "Set MASKFRONT_HOME to another.")
        with (
            self._mlflow_errors(),
            nullcontext() if path.name == FILE_NAME else tracking.long_transfer(),
            tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch,
        ):
            if tracking.is_http(self.uri) and self._artifact_uri(run_id).startswith(("file:", "/")):
                fetched = Path(scratch) / path.name
                self._download_via_server(run_id, artifact, fetched)
            else:
                fetched = Path(self._client.download_artifacts(run_id, artifact, scratch))
            fetched.replace(path)
        return path

    def _download_via_server(self, run_id: str, artifact: str, target: Path) -> None:
        """Download an artifact with a local path on the server. MLflow's client would look on our disk."""
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        where = {"run_id": run_id, "path": artifact}
        reply = http_request(
            get_default_host_creds(self.uri), "/get-artifact", "GET", params=where, stream=True
        )
        with reply, target.open("wb") as file:
            reply.raise_for_status()
            file.writelines(reply.iter_content(1 << 20))

    def _artifact_uri(self, run_id: str) -> str:
        return self._client.get_run(run_id).info.artifact_uri

    def _experiment(self) -> str:
        # An experiment fixes where its artifacts go, and a client of a server cannot write to its disk.
        return tracking.experiment_id(self._client, "uploads" if tracking.is_server(self.uri) else "releases")

    def _model(self, name: str) -> "RegisteredModel | None":
        try:
            with self._mlflow_errors(missing=name):
                return self._client.get_registered_model(name)
        except NotPublished:
            return None

    @contextmanager
    def _mlflow_errors(self, missing: str | None = None) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # MLflow's own, and those of its database, HTTP and storage libraries.
            if missing and getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
                raise NotPublished(missing) from error
            raise RegistryDown(
                f"the registry at {self} cannot be used ({tracking.describe(error)}). "
                "Check MLFLOW_TRACKING_URI and what it names."
            ) from error


def _version(found: "ModelVersion") -> Version:
    replaced = found.tags.get(_REPLACED_TAG, "")
    return Version(
        found.name,
        int(found.version),
        found.run_id or "",
        found.tags.get(_BACKBONE_TAG, ""),
        int(replaced) if replaced.isdecimal() else None,
        found.tags.get(_APPLIES_TAG) == "true",
    )
