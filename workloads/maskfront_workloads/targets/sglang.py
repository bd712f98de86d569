"""SGLang fixes every decoding setting at launch, in a YAML file. Most algorithms ignore unknown keys."""

import yaml

from maskfront.backbones.info import BackboneInfo
from maskfront.export import Launch, NotExportable, RecipeKeys, Served, Target, Translation
from maskfront_workloads.targets.rules import check_rule, commits_per_step, nemotron_notes, renoise_options

_CONFIG = "recipe.yaml"
_MOST_REQUESTS = 8
"""Unless it is told a number, SGLang runs one request at a time."""
_MASK_IDS = {"sdar": 151669, "llada2": 156895}
"""SGLang has these in its code, and does not read the checkpoint's."""


class SGLang(Target):
    title = "SGLang"
    version = "1.0.1"
    families = ("sdar", "llada2", "nemotron", "diffusion_gemma")

    def settings(self, keys: RecipeKeys, block: int, model: BackboneInfo) -> Translation:
        if model.family == "diffusion_gemma":
            translation = _renoise(keys)
        else:
            translation = _nemotron(keys, block) if model.family == "nemotron" else _block_causal(keys, model)
            keys.require("temperature", 0)
            translation.request["temperature"] = 0
        translation.config = {"block_size": block, **translation.config}
        return translation

    def launch(self, translation: Translation, served: Served) -> Launch:
        command = [
            "python",
            "-m",
            "sglang.launch_server",
            "--model-path",
            served.model,
            "--trust-remote-code",
        ]
        command += ["--revision", served.revision] if served.revision else []
        command += ["--dtype", served.dtype] if served.dtype else []
        command += ["--max-running-requests", str(served.concurrency or _MOST_REQUESTS)]
        command += ["--dllm-algorithm", translation.algorithm, "--dllm-algorithm-config", _CONFIG]
        text = yaml.safe_dump(translation.config, sort_keys=False)
        return Launch(command, {_CONFIG: text}, port=30000)


def _threshold(keys: RecipeKeys) -> float:
    """One commit a step is a threshold that nothing exceeds."""
    if keys.rule != "quota":
        keys.require("rule.per_step", 1)
        return keys.take("rule.tau")
    if (count := commits_per_step(keys)) != 1:
        raise NotExportable(f"its `rule.per_step` is always 1, not {count}")
    return 1.0


def _block_causal(keys: RecipeKeys, model: BackboneInfo) -> Translation:
    check_rule(keys, model.family, "threshold", "quota", "edit")
    translation = Translation({"threshold": _threshold(keys)}, "LowConfidence")
    if keys.rule == "edit":
        translation.algorithm = "JointThreshold"
        translation.config["edit_threshold"] = keys.take("rule.tau_edit")
        translation.config["max_post_edit_steps"] = keys.take("rule.post_steps")
    if keys.rule == "threshold" and translation.config["threshold"] == 1:
        translation.notes.append("A confidence of exactly 1 passed this threshold, and in SGLang does not.")
    if keys.take("ban_mask", True):
        translation.notes.append("It was measured with the mask token banned, which SGLang may propose.")
    if model.mask_id != _MASK_IDS[model.family]:
        translation.notes.append(
            f"SGLang takes token {_MASK_IDS[model.family]} for the mask, not this model's {model.mask_id}. "
            "It will not decode this checkpoint until that is changed in its dllm/config.py."
        )
    return translation


def _nemotron(keys: RecipeKeys, block: int) -> Translation:
    notes, threshold = nemotron_notes(keys, block), _threshold(keys)
    if keys.rule == "quota" or threshold > 1:
        notes.append(
            "SGLang also commits each position whose confidence is exactly 1, so it may take more a step."
        )
    return Translation({"threshold": min(threshold, 1.0)}, "NemotronFastDiffuser", notes=notes)


def _renoise(keys: RecipeKeys) -> Translation:
    check_rule(keys, "diffusion_gemma", "renoise")
    steps, gamma, options = renoise_options(keys)
    if options["t_min"] >= options["t_max"]:
        raise NotExportable("it needs a `rule.t_min` below `rule.t_max`")
    config = {"max_denoising_steps": steps, "sampler_config": {"entropy_bound": gamma}, **options}
    note = "SGLang draws other noise, and the same for every block of a request, so its samples differ."
    return Translation(config, "Gemma4Renoise", notes=[note])
