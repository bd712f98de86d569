"""Plain cached loops over the stock classes, as the authors write them. Each takes prompts of one length."""

import torch
from transformers import DynamicCache

from benchmarks.blocks.models import MASK

GEMMA_STEPS = 8


def decode(stock, info, prompts, length):
    """The generated ids, at one token a step. DiffusionGemma takes `GEMMA_STEPS` for each canvas."""
    loop = {"block": _block_causal, "hybrid": _hybrid, "autoregressive": _greedy, "uniform": _renoising}
    with torch.inference_mode():
        ids = torch.tensor(prompts, device=stock.device)
        return loop[info.paradigm](stock, ids, length, info.block_size).tolist()


def _run(stock, cache, ids, span, logits_to_keep=0):
    """A pass in which a token sees the cache, its own span of tokens and the earlier spans."""
    past, rows = cache.get_seq_length(), torch.arange(ids.shape[1], device=ids.device) // span
    mask = torch.zeros(1, 1, len(rows), past + len(rows), device=ids.device, dtype=stock.dtype)
    mask[..., past:].masked_fill_(rows[:, None] < rows, -torch.inf)
    options = {"past_key_values": cache, "use_cache": True, "logits_to_keep": logits_to_keep}
    logits = stock(ids, attention_mask=mask, **options).logits.float()
    logits[..., MASK] = -torch.inf
    return logits


def _denoise(stock, cache, block, steps):
    for _ in range(steps):
        confidence, token = _run(stock, cache, block, block.shape[1]).softmax(-1).max(-1)
        cache.crop(-block.shape[1])
        best = confidence.masked_fill(block != MASK, -1).argmax(1, keepdim=True)
        block.scatter_(1, best, token.gather(1, best))
    return block


def _block_causal(stock, prompts, length, size):
    assert prompts.shape[1] % size == length % size == 0
    cache, blocks = DynamicCache(), [prompts]
    for _ in range(length // size):
        _run(stock, cache, blocks[-1], size, logits_to_keep=1)
        blocks.append(_denoise(stock, cache, prompts.new_full((len(prompts), size), MASK), size))
    return torch.cat(blocks[1:], 1)


def _hybrid(stock, prompts, length, size):
    cache, blocks = DynamicCache(), [prompts]
    for _ in range(length // size):
        block = prompts.new_full((len(prompts), size), MASK)
        block[:, 0] = _run(stock, cache, blocks[-1], 1, logits_to_keep=1)[:, -1].argmax(-1)
        blocks.append(_denoise(stock, cache, block, size - 1))
    return torch.cat(blocks[1:], 1)


def _greedy(stock, prompts, length, size):
    cache, tokens = DynamicCache(), [prompts]
    for _ in range(length):
        tokens.append(
            stock(tokens[-1], past_key_values=cache, use_cache=True, logits_to_keep=1).logits.argmax(-1)
        )
    return torch.cat(tokens[1:], 1)


def _renoising(stock, prompts, length, size):
    """Its own `generate`, with the published settings. Random weights are never confident enough to stop."""
    output = stock.generate(prompts, max_new_tokens=length, max_denoising_steps=GEMMA_STEPS)
    return output.sequences[:, prompts.shape[1] :]
