"""What the rest of the platform may know about a backbone without loading it."""

from dataclasses import dataclass
from typing import Literal, get_args

DType = Literal["auto", "float32", "bfloat16", "float16"]
DTYPES = get_args(DType)

Paradigm = Literal["masked", "block", "hybrid", "uniform", "autoregressive"]
"""How a model writes. All but the first go block by block, over an exact cache of what came before.

- `masked`: every position sees the whole sequence, masks included (LLaDA, Dream, MDLM, masked LMs).
- `block`: a position sees its own block and the earlier ones, counted from position 0 (SDAR, LLaDA2).
- `hybrid`: finished text is read causally, which gives a block's first token; the rest are masks (Nemotron).
- `uniform`: finished text is read causally, and a block starts as random tokens (DiffusionGemma).
- `autoregressive`: an ordinary causal LM, whose blocks are single tokens.
"""
NO_MASK = -1
"""The `mask_id` of a model without a mask token. It marks undecided positions, and is never fed."""


@dataclass(frozen=True)
class BackboneInfo:
    name: str
    family: str
    identity: str
    """Changes whenever the weights do: a hub revision or a hash of a folder, then a hash of any adapter."""
    vocab_size: int
    width: int
    kv_width: int
    """The width of the keys, and of the values, of one token in one layer."""
    depth: int
    max_length: int
    mask_id: int
    end_ids: tuple[int, ...]
    """Tokens that end an answer. The first is the one that pads the rest of the canvas."""
    opening: tuple[int, ...] = ()
    """Framing that the tokenizer puts before every prompt, such as [CLS]."""
    closing: tuple[int, ...] = ()
    """Framing that the model expects after the generated positions, such as [SEP]."""
    shifted: bool = False
    """Row i - 1 of the output predicts position i, as in Dream."""
    transparent: bool = True
    """We control its attention and see its layers, which caches, signals and most edits need."""
    timed: bool = False
    """Its output depends on the time of the diffusion, as SEDD's does."""
    scores: bool = False
    """Its logits are SEDD's log scores up to an offset, so their total has a meaning."""
    predicts_mask: bool = True
    """False if its logit of the mask token was never trained, and so is always banned."""
    paradigm: Paradigm = "masked"
    block_size: int | None = None
    """The block that it was trained for, unless the paradigm is `masked`."""
    thought_ids: tuple[int, ...] = ()
    """The tokens that open and close a channel of thoughts, which is no part of the answer."""
    trained_length: int | None = None
    """The most positions that its authors vouch for, where `max_length` allows more."""

    @property
    def has_exact_cache(self) -> bool:
        """Whether finished text never sees what follows it, so that its keys and values are final."""
        return self.paradigm != "masked"

    @property
    def predicts_next(self) -> bool:
        """Whether a causal pass predicts the next token. Each block's first token then comes from one."""
        return self.paradigm in ("hybrid", "autoregressive")
