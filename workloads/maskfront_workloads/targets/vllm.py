"""vLLM takes its decoding settings at launch, as the JSON of `--diffusion-config`."""

import json
from typing import Any

from maskfront.backbones.info import BackboneInfo
from maskfront.export import Launch, NotExportable, RecipeKeys, Served, Target, Translation
from maskfront_workloads.targets.rules import check_rule, commits_per_step, nemotron_notes, renoise_options

_MOST_SEQUENCES = 4
"""What vLLM's guide advises on 80 GB: its sampler holds every canvas's logits in float32."""


class VLLM(Target):
    title = "vLLM"
    version = "0.35.0"
    families = ("nemotron", "diffusion_gemma")

    def settings(self, keys: RecipeKeys, block: int, model: BackboneInfo) -> Translation:
        return _nemotron(keys, block) if model.family == "nemotron" else _renoise(keys, block)

    def launch(self, translation: Translation, served: Served) -> Launch:
        command = ["vllm", "serve", served.model]
        command += ["--revision", served.revision] if served.revision else []
        command += ["--dtype", served.dtype] if served.dtype else []
        command += ["--max-num-seqs", str(served.concurrency or _MOST_SEQUENCES)]
        command += ["--diffusion-config", json.dumps(translation.config)]
        text = json.dumps(translation.config, indent=2) + "\n"
        return Launch(command, {"diffusion-config.json": text}, port=8000)


def _config(block: int, steps: int, options: dict[str, Any]) -> dict[str, Any]:
    return {"canvas_length": block, "max_denoising_steps": steps, "model_options": options}


def _renoise(keys: RecipeKeys, block: int) -> Translation:
    check_rule(keys, "diffusion_gemma", "renoise")
    steps, gamma, options = renoise_options(keys)
    note = "vLLM draws other noise, and centres the sliding window on each position, so its samples differ."
    return Translation(_config(block, steps, {"entropy_bound": gamma, **options}), notes=[note])


def _nemotron(keys: RecipeKeys, block: int) -> Translation:
    notes = nemotron_notes(keys, block)
    notes.append(
        "vLLM opens each block as all masks, where the measured decodes took its first token from a causal "
        "pass. Its tokens differ, so the verdict does not carry over until `verify` confirms it."
    )
    steps, options = block, dict[str, Any](selection_policy="low_confidence")
    if keys.rule == "quota":
        count = commits_per_step(keys)
        if block % count:
            raise NotExportable(f"it needs a `rule.per_step` that divides the block of {block}, not {count}")
        steps = block // count
    else:
        keys.require("rule.per_step", 1)
        tau = keys.take("rule.tau")
        if not 0 < tau < 1:
            raise NotExportable(f"it needs a `rule.tau` above 0 and below 1, not {tau:g}")
        options = {"selection_policy": "confidence_threshold", "confidence_threshold": tau}
    temperature = keys.take("temperature")
    config = _config(block, steps, {**options, "temperature": temperature})
    return Translation(config, request={"temperature": temperature}, notes=notes)
