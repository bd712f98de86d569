"""The methods on a `transformers` masked LM, whose canvas ends with a [SEP] that no rule may touch."""

import itertools

import pytest

from maskfront import plugins
from maskfront.engine.engine import Engine
from maskfront.methods import FittedRule
from tests.models import MASKED_RULES, backbone, request

TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnop"]
EAGER = [
    {"name": "wino", "tau": 0},
    {"name": "asrd", "tau": 1.1, "beta": 2},
    {"name": "prophet", "cue": "a b", "cue_start": 9},
]


@pytest.fixture
def modernbert(tmp_path):
    import tokenizers
    import torch
    import transformers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({token: i for i, token in enumerate(TOKENS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    words.add_special_tokens(TOKENS[:4])
    words.save(str(tmp_path / "tokenizer.json"))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {f"{role}_token_id": i for role, i in {"pad": 0, "cls": 1, "bos": 1, "sep": 2, "eos": 2}.items()}
    torch.manual_seed(0)
    config = transformers.ModernBertConfig(
        vocab_size=len(TOKENS), local_attention=8, initializer_range=0.5, **sizes, **ids
    )
    transformers.ModernBertForMaskedLM(config).save_pretrained(tmp_path)
    return backbone(str(tmp_path))


def test_every_possible_combination_decodes_inside_the_frame(modernbert):
    rules = [name for name in MASKED_RULES if not issubclass(plugins.load("rules", name), FittedRule)]
    prompt, engine = modernbert.description.encode("a b c"), Engine(modernbert)
    axes = rules + EAGER, (None, {"name": "cfg", "omega": 1}, "focore"), ("none", "prefix", "dual")
    requests = [
        request(prompt, rule, guidance=guidance, cache=cache, length=10, block=8)
        for rule, guidance, cache in itertools.product(*axes)
    ]
    jobs = [engine.submit(one) for one in requests if not one.recipe.conflict(modernbert.info)]
    while engine.busy:
        engine.step()
    acted = set()
    for job in jobs:
        decoded = job.result()
        assert job.decode.canvas.ids.tolist() == [*prompt, *decoded.ids, TOKENS.index("[SEP]")]
        assert decoded.commit_steps.count(-1) == bool(getattr(job.request.recipe.rule, "cue", None))
        acted |= {(job.request.recipe.rule.name, mechanism) for mechanism in decoded.counts}
    assert acted >= {("wino", "revoked"), ("asrd", "guided_masks"), ("axon", "gate_fired")}
