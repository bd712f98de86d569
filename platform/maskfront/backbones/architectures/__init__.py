"""How each family spells its config, its tensors and its special tokens. These modules load without torch.

A package adds a family by registering an `Architecture` under `maskfront.architectures`. For a Llama-like
network that is a `TransformerArchitecture`, as the rows of `table` are.
"""

from maskfront.backbones.architectures.transformer import TransformerArchitecture
from maskfront.backbones.registry import Architecture

__all__ = ["Architecture", "TransformerArchitecture"]
