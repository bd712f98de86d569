"""Each family twice on the same random weights: as a stock class of `transformers`, and as our backbone."""

from dataclasses import replace
from pathlib import Path

import torch
import transformers

from maskfront.backbones.architectures.diffusion_gemma import DIFFUSION_GEMMA
from maskfront.backbones.architectures.table import CAUSAL_LM, LLADA2, NEMOTRON, SDAR
from maskfront.backbones.architectures.transformer import llama_modules, mlp_modules
from maskfront.backbones.backbone import Backbone
from maskfront.backbones.description import Description
from maskfront.backbones.info import NO_MASK, BackboneInfo
from maskfront.backbones.loading.checkpoint import Checkpoint
from maskfront.backbones.loading.placement import sketching
from maskfront.backbones.models.diffusion_gemma import DiffusionGemma
from maskfront.backbones.models.transformer import Transformer

MASK, END = 0, 1
_KEYS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "intermediate_size",
)
_MID = (16384, 768, 8, 12, 4, 64, 2048)
SIZES = {
    "sdar": {"mid": _MID, "real": (151936, 4096, 36, 32, 8, 128, 12288)},
    "llada2": {"mid": _MID, "real": (157184, 2048, 20, 16, 4, 128, 5120)},
    "nemotron": {"mid": _MID, "real": (131072, 4096, 34, 32, 8, 128, 14336)},
    "causal_lm": {"mid": _MID, "real": (128256, 4096, 32, 32, 8, 128, 14336)},
    "diffusion_gemma": {"mid": (16384, 768, 6, 8, 4, 64, 576), "real": (262144, 2816, 30, 16, 8, 256, 2112)},
}
"""The real ones are SDAR-8B's, LLaDA2.0-mini's, Nemotron-8B's, Llama-3-8B's and DiffusionGemma-26B's."""
_EXPERTS = {"llada2": {"mid": (64, 8, 192), "real": (256, 8, 512)}}
_EXPERTS["diffusion_gemma"] = {"mid": (32, 4, 192), "real": (128, 8, 704)}
"""How many there are, how many a token takes, and their width."""
_GLM_MLP = "model.layers.{layer}.mlp"
_GLM_MODULES = {
    **llama_modules(),
    **mlp_modules("blocks.mlp.shared", f"{_GLM_MLP}.shared_experts"),
    "blocks.mlp.router": (f"{_GLM_MLP}.gate",),
    "blocks.mlp.experts.gate_up": (f"{_GLM_MLP}.experts.gate_up_proj",),
    "blocks.mlp.experts.down": (f"{_GLM_MLP}.experts.down_proj",),
}
_STOCK = {
    "sdar": ("qwen3", SDAR),
    "llada2": ("glm4_moe", replace(LLADA2, modules=_GLM_MODULES)),
    "nemotron": ("ministral3", replace(NEMOTRON, modules=llama_modules())),
    "causal_lm": ("llama", CAUSAL_LM),
}
"""The stock type that computes each family's network, and our row with that type's names."""


def both(family, size, device, dtype):
    torch.manual_seed(0)
    sizes = dict(zip(_KEYS, SIZES[family][size], strict=True))
    sizes |= {"bos_token_id": 2, "eos_token_id": END, "pad_token_id": END}
    with device:
        build = _gemma if family == "diffusion_gemma" else _transformer
        stock, network, facts = build(family, size, sizes, dtype)
    info = BackboneInfo(
        name=family,
        family=family,
        identity="random",
        vocab_size=sizes["vocab_size"],
        width=sizes["hidden_size"],
        kv_width=sizes["num_key_value_heads"] * sizes["head_dim"],
        depth=sizes["num_hidden_layers"],
        max_length=8192,
        end_ids=(END,),
        **facts,
    )
    description = Description(Checkpoint(family, Path()), info, None)
    return stock.eval().requires_grad_(False), Backbone(description, network.requires_grad_(False))


def _transformer(family, size, sizes, dtype):
    kind, architecture = _STOCK[family]
    if family == "llada2":
        count, per_token, width = _EXPERTS[family][size]
        sizes = sizes | {"n_routed_experts": count, "num_experts_per_tok": per_token, "use_qk_norm": True}
        sizes |= {"moe_intermediate_size": width, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    stock = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    keys = config.to_dict()
    keys |= {"num_experts": keys.get("n_routed_experts"), "num_shared_experts": 1}
    with sketching():
        network = Transformer(architecture.shape(keys, family))
    theirs = {
        name.replace("e_score_correction_bias", "expert_bias").removesuffix(".weight"): tensor
        for name, tensor in stock.state_dict().items()
    }
    ours = {}
    for name in network.state_dict():
        pieces = [theirs[one.removesuffix(".weight")] for one in architecture.tensor_names(name)]
        ours[name] = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
        ours[name] = ours[name].float() if ".router." in name else ours[name]
    network.load_state_dict(ours, assign=True)
    mask_id = NO_MASK if family == "causal_lm" else MASK
    facts = {
        "mask_id": mask_id,
        "paradigm": architecture.paradigm,
        "block_size": architecture.block_size or 1,
    }
    return stock, network, facts


def _gemma(family, size, sizes, dtype):
    count, per_token, width = _EXPERTS[family][size]
    text = sizes | {"num_experts": count, "top_k_experts": per_token, "moe_intermediate_size": width}
    text |= {
        "num_global_key_value_heads": 2,
        "global_head_dim": 2 * sizes["head_dim"],
        "sliding_window": 1024,
    }
    vision = {"model_type": "gemma4_vision", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model(
        family, text_config=text, vision_config=vision, canvas_length=256
    )
    stock = transformers.DiffusionGemmaForBlockDiffusion._from_config(config, dtype=dtype)
    keys = config.to_dict()
    keys["text_config"] |= text
    with sketching():
        network = DiffusionGemma(DIFFUSION_GEMMA.shape(keys, family))
    theirs = stock.state_dict()
    ours = {name: theirs[DIFFUSION_GEMMA.tensor_name(name)] for name, _ in network.named_parameters()}
    network.load_state_dict(ours | {"head.linear.weight": ours["embedding.weight"]}, assign=True)
    return stock, network, {"mask_id": NO_MASK, "paradigm": "uniform", "block_size": 256}
