"""`maskfront fit steering`: one autoencoder, and from it a direction and a profile for every target."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from maskfront.errors import UserError
from maskfront.fitting import BackboneInfo, Fitter, Texts, Workbench
from maskfront.methods import Part
from maskfront.tasks import NearbyPath
from maskfront_workloads.steering import findings
from maskfront_workloads.steering.activations import FEWEST_TEXTS, Shard, choose_texts, collect
from maskfront_workloads.steering.learnt import KIND, MOST_FEATURES, Learnt
from maskfront_workloads.steering.sizes import Sizes, first_that_fits, usual_sizes

if TYPE_CHECKING:
    from maskfront_workloads.steering.autoencoder import Autoencoder

_DICTIONARY = "autoencoder."
_LARGEST_KEPT = 32_000_000
"""Weights in the decoder. A part travels to every worker, and decoding needs only a few of its columns."""


class SteeringFitter(Fitter):
    """Learn to steer attributes from labelled texts."""

    prompts: int = Field(200, ge=1, description="The most prompts that the samples continue.")
    layer: int | None = Field(None, ge=1, description="Layers before the push; by default half of them.")
    texts: int = Field(2000, ge=1, description="The most texts of each attribute, shared among its classes.")
    text_tokens: int = Field(64, ge=1, description="Longer texts are cut to this.")
    tokens: int = Field(150_000, ge=1, description="Fewer tokens than this are masked and run repeatedly.")
    dict_size: int | None = Field(
        None, ge=1, description="Features; by default 16 times the width if that fits, 4 on a CPU."
    )
    k: int = Field(32, ge=1, description="The most features that are active in a token.")
    steps: int = Field(1000, ge=1, description="Updates of the autoencoder.")
    batch_size: int | None = Field(
        None, ge=1, description="Tokens in an update; 4,096 if that fits, 1,024 on a CPU."
    )
    lr: float = Field(3e-4, gt=0, lt=1, description="Adam's learning rate.")
    samples: int = Field(200, ge=1, description="Unsteered samples that the profiles are measured on.")
    bins: int = Field(50, ge=1, description="The most bins of progress.")
    profile: Literal["variance", "growth"] = Field(
        "variance",
        description="What shows when an attribute forms: how samples diverge, or how its features grow.",
        # The settings name the folder that a fit resumes from, so a fit begun by release 0.1.0 keeps its own.
        exclude_if=lambda value: value == "variance",
    )
    dictionary: NearbyPath | None = Field(None, description="An earlier part whose autoencoder to use again.")
    keep_dictionary: bool | None = Field(
        None, description="Store the autoencoder; by default if it is small."
    )

    reads_labels = True
    _earlier: Part | None = None

    @pydantic.model_validator(mode="after")
    def _read_earlier(self) -> Self:
        """Now, because the worker that fits may not see this disk."""
        if self.dictionary and not self._earlier:
            try:
                self._earlier = Part.read(Path(self.dictionary), KIND, "Name a steering part.")
            except UserError as error:
                raise ValueError(str(error)) from None
        return self

    def objection(self, backbone: BackboneInfo, texts: Texts) -> str | None:
        if not texts:
            return (
                "steering is fitted on labelled texts, and this task has none. Use a task that has, or run "
                "`maskfront fit steering --attribute NAME=FILE` first."
            )
        for attribute, classes in texts.items():
            if len(classes) < 2:
                return (
                    f"the texts of '{attribute}' are all of one class. Add texts of a class to contrast with."
                )
            for label, some in classes.items():
                if (count := sum(len(ids) > len(backbone.opening) for ids in some)) < FEWEST_TEXTS:
                    return (
                        f"the class '{label}' of '{attribute}' has {count} texts to fit on, and needs at "
                        f"least {FEWEST_TEXTS}. Add texts, or leave the class out."
                    )
        if self._layer(backbone) > backbone.depth:
            return f"layer {self.layer} is past the {backbone.depth} layers of '{backbone.name}'. Lower it."
        if self.dict_size and self.dict_size < len(texts):
            return f"each attribute needs features of its own. Raise `dict_size` to {len(texts)} or more."
        return self._objection_to(self._earlier, backbone) if self._earlier else None

    def fit(self, bench: Workbench) -> Part:
        from maskfront_workloads.steering import contrasts, profile, training

        folder, layer = bench.checkpoints or bench.scratch, self._layer(bench.backbone)
        checkpoint = folder / "autoencoder.pt"
        sizes = None if self._earlier else self._sizes(bench, checkpoint)
        shards = collect(bench, choose_texts(bench, self.texts, self.text_tokens, self.tokens), layer, folder)
        autoencoder = self._trained(bench, shards, checkpoint, sizes) if sizes else self._reused(bench)
        corpora = contrasts.read_corpora(bench, autoencoder, shards)
        rows = [contrasts.contrast(classes, label) for classes in corpora.values() for label in classes]
        table = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        profiles = profile.measure(
            bench,
            autoencoder,
            table["probe"],
            folder / f"profiles-{self._earlier and self._earlier.digest}.npz",
            layer=layer,
            samples=self.samples,
            bins=self.bins,
        )
        ranked = np.argsort(-np.abs(table["effects"]), axis=1, kind="stable")
        kept, arrays = np.unique(ranked[:, : MOST_FEATURES * len(corpora)]), autoencoder.as_arrays()
        learnt = Learnt(
            layer=layer,
            classes={attribute: list(classes) for attribute, classes in corpora.items()},
            columns_FD=arrays["columns"][kept],
            gaps_TF=table["gaps"][:, kept],
            effects_TF=table["effects"][:, kept],
            activation_JF=profiles.activation_JF[:, kept],
            contrastive_TD=table["contrastive"],
            probe_TD=table["probe"],
            pca_TD=table["pca"],
            variance_TJ=profiles.variance_TJ if self.profile == "variance" else None,
        )
        fired = sum(corpus.features.total for classes in corpora.values() for corpus in classes.values())
        metrics = {
            "explained_variance": training.explained_variance(autoencoder, shards),
            "dead_features": float(np.mean(fired == 0)),
            "tokens": sum(len(shard.text_N) for shard in shards),
        }
        if sizes and sizes != self._choices(bench)[0]:
            metrics |= asdict(sizes)
        small = arrays["columns"].size <= _LARGEST_KEPT
        stored = arrays if (small if self.keep_dictionary is None else self.keep_dictionary) else {}
        config: dict[str, Any] = {
            "k": autoencoder.k,
            "length": bench.length,
            "block": bench.block,
            "seed": bench.seed,
        }
        config |= {"texts": _digests(bench.texts)}
        return Part(
            KIND,
            bench.backbone.identity,
            learnt.tensors | {_DICTIONARY + name: array.astype(np.float16) for name, array in stored.items()},
            learnt.config | config | {"settings": self.model_dump(mode="json", exclude={"dictionary"})},
            metrics | findings.as_metrics(learnt),
        )

    def mismatch(self, part: Part, texts: Texts) -> str | None:
        for attribute, digest in _digests(texts).items():
            if part.config["texts"].get(attribute, digest) != digest:
                return f"on other texts or labels of '{attribute}'"
        if "profile" in self.model_fields_set and (fitted := Learnt.of(part).profile) != self.profile:
            return f"with profile {fitted}, not {self.profile}"
        for key, value in self.model_dump(mode="json", exclude_unset=True).items():
            if (earlier := part.config["settings"].get(key, value)) != value:
                return f"with {key} {'at its default' if earlier is None else earlier}, not {value}"
        return None

    def loss(self, part: Part, texts: Texts) -> str | None:
        lost = [attribute for attribute in Learnt.of(part).classes if attribute not in texts]
        return f"steers {', '.join(lost)}" if lost else None

    def findings(self, part: Part) -> list[str]:
        lines = list(findings.as_lines(Learnt.of(part), part.metrics))
        if "dict_size" in part.metrics:
            sizes = "`dict_size` {dict_size:.0f} and `batch_size` {batch_size:.0f}".format_map(part.metrics)
            lines.append(f"It was trained with {sizes}, since the usual sizes did not fit the GPU.")
        return lines

    def _layer(self, backbone: BackboneInfo) -> int:
        return self.layer or (self._earlier.config["layer"] if self._earlier else max(1, backbone.depth // 2))

    def _objection_to(self, earlier: Part, backbone: BackboneInfo) -> str | None:
        if earlier.backbone != backbone.identity:
            return f"{self.dictionary} was fitted for another backbone. Leave `dictionary` out."
        if not any(name.startswith(_DICTIONARY) for name in earlier.tensors):
            return f"{self.dictionary} holds no autoencoder. Fit it with `keep_dictionary=true`."
        if self._layer(backbone) != earlier.config["layer"]:
            return f"{self.dictionary} reads layer {earlier.config['layer']}. Leave `layer` out."
        return None

    def _choices(self, bench: Workbench) -> list[Sizes]:
        width, on_cpu = bench.backbone.width, bench.device == "cpu"
        return usual_sizes(width, self.dict_size, self.batch_size, on_cpu=on_cpu)

    def _sizes(self, bench: Workbench, checkpoint: Path) -> Sizes:
        """Chosen before anything is collected. A resumed training keeps its own."""
        from maskfront_workloads.steering.training import saved_sizes

        choices = self._choices(bench)
        if checkpoint.exists():
            return saved_sizes(checkpoint) or choices[0]
        return first_that_fits(choices, bench.backbone.width, bench.free_memory())

    def _trained(
        self, bench: Workbench, shards: Sequence[Shard], checkpoint: Path, sizes: Sizes
    ) -> "Autoencoder":
        from maskfront_workloads.steering.training import train

        return train(bench, shards, checkpoint, sizes, k=self.k, steps=self.steps, lr=self.lr)

    def _reused(self, bench: Workbench) -> "Autoencoder":
        from maskfront_workloads.steering.autoencoder import Autoencoder

        assert self._earlier
        arrays = {
            name.removeprefix(_DICTIONARY): array
            for name, array in self._earlier.tensors.items()
            if name.startswith(_DICTIONARY)
        }
        return Autoencoder.from_arrays(arrays, self._earlier.config["k"]).to(bench.device)


def _digests(texts: Texts) -> dict[str, str]:
    return {
        attribute: hashlib.sha256(json.dumps(classes, sort_keys=True).encode()).hexdigest()[:16]
        for attribute, classes in texts.items()
    }
