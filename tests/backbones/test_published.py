"""Checkpoints as their authors publish them, up to the weights."""

import json
from pathlib import Path

import pytest
import torch
import transformers

from maskfront.backbones.architectures.table import DREAM, LLADA
from maskfront.backbones.description import describe
from maskfront.backbones.loading.weights import allocate, published_tensors
from maskfront.errors import UserError
from tests.backbones.folders import copied, edit_json, tokenizer_with
from tests.benchmark_data import data_file
from tests.models import GOLDEN

QUESTION = [{"role": "user", "content": "What's 12 + 30, in Zürich?\n"}]


def without_tokenizer(family, folder, **changes):
    copied(GOLDEN / family, folder, **changes)
    (folder / "tokenizer.json").unlink(missing_ok=True)
    return folder


def published(name, tmp_path):
    """A copy of a model's small files, with empty files for its weights."""
    folder = copied(Path(data_file(f"checkpoints/{name}/config.json")).parent, tmp_path / name)
    index = folder / "model.safetensors.index.json"
    single = "pytorch_model.bin" if "sedd" in name else "model.safetensors"
    for shard in json.loads(index.read_text())["weight_map"].values() if index.exists() else [single]:
        (folder / shard).touch()
    return folder


def with_llada_tokenizer(folder):
    """Its tokenizer.json is not among the small files. This one has the published special tokens."""
    added = json.loads((folder / "tokenizer_config.json").read_text())["added_tokens_decoder"]
    special = {token["content"]: int(id_) for id_, token in added.items()}
    tokenizer_with(special, max(special.values()) + 1).save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize(
    ("name", "family"),
    [("LLaDA-8B-Instruct", LLADA), ("LLaDA-8B-Base", LLADA), ("Dream-v0-Instruct-7B", DREAM)],
)
def test_our_tensors_are_those_of_the_published_index(name, family):
    config, index = (
        json.loads(Path(data_file(f"checkpoints/{name}/{file}")).read_text())
        for file in ("config.json", "model.safetensors.index.json")
    )
    network = allocate(family.shape(config, name), torch.device("meta"), torch.bfloat16)
    tensors = dict(published_tensors(network, family))
    assert tensors.keys() == index["weight_map"].keys()
    assert sum(tensor.nbytes for tensor in tensors.values()) == index["metadata"]["total_size"]


def test_llada_instruct_chats_and_ends_at_the_end_of_a_turn(tmp_path):
    folder = with_llada_tokenizer(published("LLaDA-8B-Instruct", tmp_path))
    model, stock = describe(str(folder)), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    assert (model.info.mask_id, model.info.end_ids) == (126336, (126081, 126348))
    theirs = stock.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    assert model.encode(QUESTION) == theirs
    assert theirs[:2] == [126080, 126346]


def test_llada_base_loads_despite_its_broken_map_and_takes_raw_text_under_any_name(tmp_path):
    folder = with_llada_tokenizer(published("LLaDA-8B-Base", tmp_path))
    model = describe(str(folder.rename(tmp_path / "0f2787f2d8")))
    assert (model.info.mask_id, model.info.end_ids) == (126336, (126081,))
    assert model.encode("Hi") == model.tokenizer.encode("Hi")
    assert "lacks the chat template's token <|start_header_id|>" in model.prompt_format


def test_dream_has_the_ids_of_qwen2_and_warns_past_what_it_was_trained_on(tmp_path, recwarn):
    folder = published("Dream-v0-Instruct-7B", tmp_path)
    model, stock = describe(str(folder)), transformers.Qwen2Tokenizer.from_pretrained(folder)
    assert (model.info.mask_id, model.info.end_ids) == (151666, (151643, 151645))
    theirs = stock.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    assert model.encode(QUESTION) == theirs
    assert model.encode("Hi", chat=False) == [151665, *stock.encode("Hi")]
    recwarn.clear()
    model.check_fits([5] * 1920, 128)
    assert not recwarn
    with pytest.warns(UserWarning, match="more than the 2048 positions"):
        model.check_fits([5] * 1921, 128)


@pytest.mark.parametrize(
    ("name", "opening", "timed"), [("mdlm-owt", [50256], False), ("sedd-small", [], True)]
)
def test_mdlm_and_sedd_get_the_tokenizer_of_gpt2(tmp_path, name, opening, timed):
    model = describe(str(published(name, tmp_path)))
    info = model.info
    assert (info.vocab_size, info.width, info.depth, info.max_length) == (50258, 768, 12, 1024)
    assert (info.mask_id, info.end_ids, info.timed) == (50257, (50256,), timed)
    assert model.encode("Hello world") == [*opening, 15496, 995]


def with_tokenizer(folder, special, **settings):
    tokenizer_with(special).save(str(folder / "tokenizer.json"))
    edit_json(folder / "tokenizer_config.json", **settings)
    return describe(str(folder))


def test_diffucoders_padding_ends_an_answer(tmp_path):
    special = {"<|endoftext|>": 150, "<|im_end|>": 152, "<|dlm_pad|>": 157}
    model = with_tokenizer(without_tokenizer("dream", tmp_path / "DiffuCoder-7B-Instruct"), special)
    assert model.info.end_ids == (150, 152, 157)
    assert model.decode([*model.tokenizer.encode("ok"), 157, 5]) == "ok"


@pytest.mark.parametrize("lists_the_mask", [True, False])
@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("SDAR-1.7B-Chat", 4),
        ("SDAR-8B-Chat-b32", 32),
        ("SDAR-8B-Chat-b32-sft", 32),
        ("sdar_B16", 16),
        ("SDAR-web32", 4),
    ],
)
def test_sdar_finds_its_mask_in_the_tokenizer_and_its_block_in_the_name(
    tmp_path, name, block, lists_the_mask
):
    folder = without_tokenizer("sdar", tmp_path / name, without=("mask_token_id", "block_size"))
    tokenizer_with({}, 150).model.save(str(folder))
    tokens = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<a>", "<b>", "<c>", "<MASK>"]
    edit_json(folder / "added_tokens.json", **{token: id_ for id_, token in enumerate(tokens, 150)})
    listed = enumerate(tokens[:-1] + ["<|MASK|>"] * lists_the_mask, 150)
    decoder = {id_: {"content": token, "special": True} for id_, token in listed}
    edit_json(folder / "tokenizer_config.json", added_tokens_decoder=decoder, mask_token="<|MASK|>")
    model = describe(str(folder))
    assert (model.info.mask_id, model.info.end_ids, model.info.block_size) == (156, (150, 152), block)
    assert 156 not in model.encode("<|MASK|><MASK>")


def test_llada2_finds_its_mask_and_its_ends_in_the_tokenizer(tmp_path):
    folder = without_tokenizer(
        "llada2", tmp_path / "LLaDA2.0-mini", without=("mask_token_id", "eos_token_id")
    )
    with pytest.raises(UserError, match="no tokenizer beside it"):
        describe(str(folder))
    info = with_tokenizer(folder, {"<|endoftext|>": 153, "<|mask|>": 157, "<|role_end|>": 158}).info
    assert (info.mask_id, info.end_ids, info.block_size) == (157, (153, 158), 32)


def test_llada2_2_is_refused(tmp_path):
    folder = without_tokenizer("llada2", tmp_path / "LLaDA2.2-mini", expert_capacity=48, block_size=32)
    with pytest.raises(UserError, match=r"sets expert_capacity, as LLaDA2\.2 does"):
        describe(str(folder))


@pytest.mark.parametrize(("name", "eos", "end_ids"), [("3B", 11, (11,)), ("3B-Base", 2, (2, 11))])
def test_nemotron_takes_its_mask_and_its_end_from_the_config(tmp_path, name, eos, end_ids):
    folder = without_tokenizer("nemotron", tmp_path / f"Nemotron-Labs-Diffusion-{name}", eos_token_id=eos)
    special = {"</s>": 2, "<|im_start|>": 10, "<|im_end|>": 11, "<SPECIAL_100>": 100}
    model = with_tokenizer(folder, special, chat_template="<|im_start|>{{ messages[0].content }}<|im_end|>")
    assert (model.info.mask_id, model.info.end_ids, model.info.block_size) == (100, end_ids, 32)
    assert (10 in model.encode("Hi")) == (name == "3B")


def test_diffusion_gemma_has_three_ends_and_its_opening_thoughts_are_no_part_of_the_text(tmp_path):
    folder = without_tokenizer("diffusion_gemma", tmp_path / "diffusiongemma-26B-A4B-it")
    edit_json(folder / "generation_config.json", eos_token_id=[1, 106, 50])
    special = {"<eos>": 1, "<bos>": 2, "<|channel>": 100, "<channel|>": 101, "<|turn>": 105, "<turn|>": 106}
    template = "{{ bos_token }}<|turn>user\n{{ messages[0].content }}<turn|>\n<|turn>model\n"
    model = with_tokenizer(folder, special, bos_token="<bos>", chat_template=template)
    assert (model.info.mask_id, model.info.end_ids) == (-1, (1, 106, 50))
    assert model.encode("Hi")[:2] == [2, 105]
    thought, answer = map(model.tokenizer.encode, ("thought\nhm", "42"))
    assert model.decode([100, *thought, 101, *answer, 106, *answer]) == model.decode(answer) == "42"
    assert model.decode([100, *thought]) == ""
