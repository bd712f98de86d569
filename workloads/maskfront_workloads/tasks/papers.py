"""The models and the decoding behind the published scores that the benchmarks list."""

from typing import Any

LLADA_BASE = "GSAI-ML/LLaDA-8B-Base"
LLADA_INSTRUCT = "GSAI-ML/LLaDA-8B-Instruct"
DREAM_BASE = "Dream-org/Dream-v0-Base-7B"
DREAM_INSTRUCT = "Dream-org/Dream-v0-Instruct-7B"

LLADA = "The authors' figure in ML-GSAI/LLaDA."
LLADA_OPENCOMPASS = "The authors' OpenCompass figure in ML-GSAI/LLaDA."
DREAM = "The Dream paper's figure, as tabulated in ZHZisZZ/dllm."
FAST_DLLM = "The Fast-dLLM paper's baseline (arXiv:2505.22618, tables 1 and 2)."
D1 = "d1's parser on the baseline outputs in dllm-reasoning/d1."

OWN_WORDING = "The instruction is in our words."
OWN_SHOTS = "Our shots are drawn from the training split, where theirs are fixed."


def llada(length: int, block: int | None = None, *, per_step: int = 1, **switches: bool) -> dict[str, Any]:
    rule = {"name": "quota", "per_step": per_step}
    return {"rule": rule, "length": length, "block": block or length, **switches}


def dream(length: int, *, temperature: float = 0.0, top_p: float = 0.95) -> dict[str, Any]:
    rule = {"name": "dream", "order": "entropy", "top_p": top_p}
    return {"rule": rule, "length": length, "temperature": temperature}
