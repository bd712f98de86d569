"""What the rest of the platform may know about a backbone without loading it."""

from dataclasses import dataclass
from typing import Literal, get_args

DType = Literal["auto", "float32", "bfloat16", "float16"]
DTYPES = get_args(DType)


@dataclass(frozen=True)
class BackboneInfo:
    name: str
    family: str
    identity: str
    """Changes whenever the weights do: a hub revision, or a fingerprint of a folder's contents."""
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
