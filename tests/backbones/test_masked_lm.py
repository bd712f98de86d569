"""The adapter and the native ModernBERT against `transformers` itself, on small random models."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from benchmarks.stock.plain import threshold_loop
from maskfront.backbones.architectures.masked_lm import TRANSPARENT_MASKED_LMS
from maskfront.backbones.backbone import Backbone, load_backbone
from maskfront.backbones.feed import Feed, Past
from maskfront.backbones.models.masked_lm import adapt
from maskfront.backbones.models.modernbert import DEVICES, ModernBert
from maskfront.backbones.residuals import residuals
from maskfront.engine.engine import Engine
from maskfront.errors import UserError
from tests.models import DEVICE, request

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
IDS = np.array([0, 9, 4, 7, 3, 12, 3, 20, 5, 3, 3, 8, 11, 2])


def save_random(folder, kind, auto=transformers.AutoModelForMaskedLM, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    special = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
    more = {
        "modernbert": {"local_attention": 6},
        "distilbert": {"hidden_dim": 48},
        "longformer": {"attention_window": 4},
        "squeezebert": {"embedding_size": 32},
    }.get(kind, {})
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(WORDS),
        max_position_embeddings=40,
        initializer_range=0.2,
        **sizes,
        **special,
        **more,
        **settings,
    )
    model = auto.from_config(config)
    for vector in (parameter for parameter in model.parameters() if parameter.dim() == 1):
        vector.data += 0.1 * torch.randn_like(vector)  # Or all norms would be alike, and all biases 0.
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: id_ for id_, word in enumerate(WORDS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 0), ("[SEP]", 2)]
    )
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.save(str(folder / "tokenizer.json"))
    return load_backbone(str(folder), device=DEVICE, dtype="float32")


@pytest.fixture(scope="module", params=[*sorted(TRANSPARENT_MASKED_LMS), "modernbert-adapted"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    ours = save_random(folder, request.param.removesuffix("-adapted"))
    if request.param.endswith("-adapted"):
        ours = Backbone(ours.description, adapt(ours.description, ours.device, ours.dtype))
    assert isinstance(ours.network, ModernBert) == (request.param == "modernbert" and DEVICE in DEVICES)
    return ours, transformers.AutoModelForMaskedLM.from_pretrained(folder, attn_implementation="eager").eval()


def feed(ids, first=0, **options):
    return Feed(ids, first + np.arange(len(ids)), **options)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours.cpu(), theirs.cpu(), atol=2e-4, rtol=0)


@torch.no_grad()
def test_packed_passes_equal_plain_ones(pair):
    ours, theirs = pair
    # Together they are longer than the model's table of positions.
    rows = [IDS, IDS[:5], IDS[::-1].copy(), IDS[2:]]
    for ids, out in zip(
        rows, ours.run([feed(ids, attention_layers=2, hidden_layers=4) for ids in rows]), strict=True
    ):
        want = theirs(torch.from_numpy(ids)[None], output_attentions=True, output_hidden_states=True)
        assert_close(ours.logits(out.features), want.logits[0])
        assert_close(out.attention, torch.cat(want.attentions[-2:]).mean((0, 1)))
        assert_close(torch.stack(out.hidden[:3]), torch.cat(want.hidden_states[:3]))


@torch.no_grad()
def test_edited_embeddings_enter_before_positions_do(pair):
    ours, theirs = pair
    vectors = ours.embed(IDS)
    vectors[[3, 6]] += 0.3 * vectors[[1, 2]]
    (out,) = ours.run([feed(IDS, embeddings=(np.array([3, 6]), vectors[[3, 6]]))])
    assert_close(ours.logits(out.features), theirs(inputs_embeds=torch.from_numpy(vectors)[None]).logits[0])


def test_a_cache_is_exact_while_nothing_changes(pair):
    ours, _ = pair
    (full,) = ours.run([feed(IDS, keep_kv=True)])
    (block,) = ours.run([feed(IDS[6:9], 6, past=Past(full.kv, (slice(0, 6), slice(9, len(IDS)))))])
    assert_close(block.features, full.features[6:9])


def test_the_frame_surrounds_prompt_and_canvas(pair):
    ours, theirs = pair
    prompt = ours.description.encode("c a t")
    assert prompt == [0, 6, 4, 23]
    (decoded,) = Engine(ours).decode([request(prompt, {"name": "threshold", "tau": 0}, length=4)])
    logits = theirs(torch.tensor([[*prompt, 3, 3, 3, 3, 2]])).logits[0, 4:8].detach()
    logits[:, 3] = -torch.inf
    assert decoded.ids == logits.argmax(-1).tolist()


@torch.no_grad()
def test_any_other_masked_lm_runs_plainly_and_refuses_caches(tmp_path):
    ours = save_random(tmp_path, "electra")
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).eval()
    rows = [IDS, IDS[:5], IDS[::-1].copy()]
    for ids, out in zip(rows, ours.run([feed(ids) for ids in rows]), strict=True):
        assert_close(ours.logits(out.features), theirs(torch.from_numpy(ids)[None]).logits[0])
    with pytest.raises(UserError, match="dual cache needs the inside of a pass"):
        Engine(ours).submit(request([0, 5], "threshold", length=8, block=4, cache="dual"))


@torch.no_grad()
def assert_reads_and_nudges(ours, theirs):
    rows, vector = [IDS, IDS[:5], IDS[::-1].copy()], np.linspace(-1, 1, 32, dtype=np.float32)
    plain = [theirs(torch.from_numpy(ids)[None], output_hidden_states=True) for ids in rows]
    for layer in (0, 2):
        for states, want in zip(residuals(ours, rows, layer), plain, strict=True):
            assert_close(torch.from_numpy(states), want.hidden_states[layer][0])
    *others, nudged = ours.run(
        [*map(feed, rows), feed(IDS, nudge=(2, slice(4, 13), vector), hidden_layers=2)]
    )
    for out, want in zip(others, plain, strict=True):
        assert_close(ours.logits(out.features), want.logits[0])
    shifted = plain[0].hidden_states[2][0].clone()
    shifted[4:13] += torch.from_numpy(vector)
    assert_close(nudged.hidden[0], shifted)
    assert (ours.logits(nudged.features).cpu() - plain[0].logits[0])[4:13].abs().amax(1).min() > 0.01


def test_the_residual_stream_is_read_and_nudged(pair):
    assert_reads_and_nudges(*pair)


@pytest.mark.parametrize("kind", ["electra", "albert", "deberta-v2", "longformer"])
def test_so_is_that_of_an_opaque_model(tmp_path, kind):
    ours = save_random(tmp_path, kind)
    assert_reads_and_nudges(ours, transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).eval())


@pytest.mark.parametrize("kind", ["xlm", "squeezebert"])
def test_a_model_without_a_plain_stack_of_layers_decodes_but_cannot_be_tapped(tmp_path, kind):
    ours = save_random(tmp_path, kind)
    with pytest.raises(UserError, match="no single stack of layers"):
        residuals(ours, [IDS], 1)
    (decoded,) = Engine(ours).decode([request([0, 5], "threshold", length=4)])
    assert min(decoded.commit_steps) >= 0


def test_a_masked_lm_is_not_spread_over_devices(pair):
    with pytest.raises(UserError, match="Give it one device"):
        load_backbone(pair[0].description, device="cpu,cpu")


@pytest.mark.parametrize("kind", ["bert", "modernbert"])
def test_a_checkpoint_without_its_head_is_refused(tmp_path, kind):
    with pytest.raises(UserError, match="left random"):
        save_random(tmp_path, kind, transformers.AutoModel)


@torch.no_grad()
def assert_same_logits(ours, folder):
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()
    (out,) = ours.run([feed(IDS)])
    assert_close(ours.logits(out.features), theirs(torch.from_numpy(IDS)[None]).logits[0])


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_activation": "silu"},
        {"norm_bias": True},
        {"tie_word_embeddings": False},
        {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_an_unusual_modernbert_is_left_to_transformers(tmp_path, settings):
    ours = save_random(tmp_path, "modernbert", **settings)
    assert not isinstance(ours.network, ModernBert)
    assert_same_logits(ours, tmp_path)


def test_a_modernbert_config_of_transformers_4_is_read_as_transformers_reads_it(tmp_path):
    save_random(tmp_path, "modernbert")
    config = json.loads((path := tmp_path / "config.json").read_text())
    del config["rope_parameters"], config["layer_types"]
    older = {"global_rope_theta": 500.0, "local_rope_theta": 20.0, "global_attn_every_n_layers": 2}
    path.write_text(json.dumps(config | older))
    ours = load_backbone(str(tmp_path), device=DEVICE, dtype="float32")
    assert isinstance(ours.network, ModernBert) == (DEVICE in DEVICES)
    assert_same_logits(ours, tmp_path)


@torch.no_grad()
def test_a_modernbert_with_blocked_products_takes_a_large_batch_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("maskfront.backbones.kernels.blocked._LEAST_WEIGHTS", 1)
    ours, ids = save_random(tmp_path, "modernbert"), np.random.default_rng(0).integers(30, size=(19, 29))
    want = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).eval()(torch.from_numpy(ids)).logits
    assert_close(ours.logits(torch.stack([out.features for out in ours.run([*map(feed, ids)])])), want)


def test_a_damaged_modernbert_is_refused(tmp_path):
    save_random(tmp_path, "modernbert")
    weights = tmp_path / "model.safetensors"
    start = weights.read_bytes()[:5000]
    weights.unlink()
    weights.write_bytes(start)
    with pytest.raises(UserError, match="cannot load"):
        load_backbone(str(tmp_path))


@pytest.mark.parametrize("seed", range(3))
def test_the_stock_benchmarks_plain_loop_decodes_as_the_engine_does(tmp_path, seed):
    ours = save_random(tmp_path, "modernbert")
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path).eval()
    prompt, ends = [0, *IDS[IDS > 3][seed:].tolist()], ours.info.end_ids
    for tau, block in ((0.1, 12), (0.2, 5), (0.9, 4)):
        ask = request(prompt, {"name": "threshold", "tau": tau}, length=12, block=block, stop_at_eos=True)
        (decoded,) = Engine(ours).decode([ask])
        plain = threshold_loop(theirs, prompt, {"mask": 3, "closing": [2], "ends": ends}, 12, block, tau)
        assert plain == (ours.description.answer_ids(decoded.ids), decoded.passes)
        ends = (*ends, decoded.ids[6])  # So that the next one may stop early.
        ours.info = replace(ours.info, end_ids=ends)
        ours.description = replace(ours.description, info=ours.info)
