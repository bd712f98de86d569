"""Writes a Qwen3 checkpoint as a GGUF file (version 3, float32), for llama.cpp to serve."""

import json
import struct

from safetensors.numpy import load_file

_U32, _I32, _F32, _BOOL, _TEXT, _ARRAY = 4, 5, 6, 7, 8, 9
_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}


def _encoded(value):
    """A value's type and its bytes."""
    if isinstance(value, list):
        kind = _I32 if isinstance(value[0], int) else _TEXT
        return _ARRAY, struct.pack("<IQ", kind, len(value)) + b"".join(_encoded(one)[1] for one in value)
    if isinstance(value, str):
        return _TEXT, struct.pack("<Q", len(value.encode())) + value.encode()
    kind, code = {bool: (_BOOL, "<?"), int: (_U32, "<I"), float: (_F32, "<f")}[type(value)]
    return kind, struct.pack(code, value)


def _padded(data):
    return data + bytes(-len(data) % 32)


def write_gguf(folder, path, tokens, special, end_id, chat_template):
    config = json.loads((folder / "config.json").read_text())
    metadata = {
        "general.architecture": "qwen3",
        "qwen3.context_length": 256,
        "qwen3.embedding_length": config["hidden_size"],
        "qwen3.block_count": config["num_hidden_layers"],
        "qwen3.feed_forward_length": config["intermediate_size"],
        "qwen3.attention.head_count": config["num_attention_heads"],
        "qwen3.attention.head_count_kv": config["num_key_value_heads"],
        "qwen3.attention.key_length": config["head_dim"],
        "qwen3.attention.value_length": config["head_dim"],
        "qwen3.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "qwen3.rope.freq_base": float(config["rope_theta"]),
        "tokenizer.chat_template": chat_template,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token in special else 1 for token in tokens],
        "tokenizer.ggml.merges": ["Ċ Ċ"],  # It demands one.
        "tokenizer.ggml.bos_token_id": end_id,
        "tokenizer.ggml.eos_token_id": end_id,
        "tokenizer.ggml.add_bos_token": False,
    }
    tensors = load_file(folder / "model.safetensors")
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    for key, value in metadata.items():
        kind, encoded = _encoded(value)
        head += _encoded(key)[1] + struct.pack("<I", kind) + encoded
    for name, tensor in tensors.items():
        for theirs, ours in _NAMES.items():
            name = name.replace(theirs, ours)
        shape = struct.pack(f"<I{tensor.ndim}Q", tensor.ndim, *tensor.shape[::-1])
        head += _encoded(name)[1] + shape + struct.pack("<IQ", 0, len(data))
        data += _padded(tensor.astype("<f4").tobytes())
    path.write_bytes(_padded(head) + data)
    return path
