"""Tokenizers, chat formats and stop tokens, from files laid out as LLaDA and Dream publish them."""

import json
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from maskfront.backbones.description import describe
from maskfront.backbones.tokenizer import Tokenizer as PromptTokenizer
from maskfront.errors import UserError
from tests.backbones.folders import copied, edit_json
from tests.models import GOLDEN

LLADA_SPECIAL = [
    "<|startoftext|>",
    "<|endoftext|>",
    "<|mdm_mask|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
]
LLADA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
    "{{ m.content | trim }}<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>{{ '\\n\\n' }}"
)
DREAM_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|beginoftext|>", "<|mask|>"]
DREAM_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\n"
    "You are a helpful assistant.<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT = "He\u0301llo 123 wörld\n  x=1, isn't it?\r\n"


def byte_pairs():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=320, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([TEXT, "Héllo user, you are a helpful assistant system"] * 3, trainer)
    return tokenizer


@pytest.fixture(scope="module")
def llada(tmp_path_factory):
    folder = shutil.copytree(GOLDEN / "llada", tmp_path_factory.mktemp("m") / "LLaDA-8B-Instruct")
    tokenizer = byte_pairs()
    tokenizer.add_special_tokens(LLADA_SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<|startoftext|>", "eos_token": "<|endoftext|>", "chat_template": LLADA_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return describe(str(folder))


@pytest.fixture(scope="module")
def dream(tmp_path_factory):
    folder = shutil.copytree(GOLDEN / "dream", tmp_path_factory.mktemp("m") / "Dream-v0-Instruct-7B")
    tokenizer = byte_pairs()
    tokenizer.model.save(str(folder))
    added = {token: tokenizer.get_vocab_size() + i for i, token in enumerate(DREAM_SPECIAL)}
    (folder / "added_tokens.json").write_text(json.dumps(added))
    settings = {
        "tokenizer_class": "DreamTokenizer",
        "added_tokens_decoder": {id_: {"content": token, "special": True} for token, id_ in added.items()},
        "bos_token": "<|beginoftext|>",
        "chat_template": DREAM_TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return describe(str(folder))


def test_llada_chats_in_its_format_and_stops_at_the_end_of_a_turn(llada):
    assert llada.tokenizer.decode(llada.encode(" Hi \n"), keep_special=True) == (
        "<|startoftext|><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n"
    )
    end_of_turn = llada.tokenizer.token_id("<|eot_id|>")
    assert llada.info.end_ids == (151, end_of_turn)
    assert llada.decode([*llada.tokenizer.encode("ok"), end_of_turn, *llada.tokenizer.encode("no")]) == "ok"


def test_dream_gives_the_ids_of_the_stock_qwen2_tokenizer(dream):
    stock = transformers.Qwen2Tokenizer.from_pretrained(dream.checkpoint.folder)
    messages = [{"role": "user", "content": TEXT}]
    text = stock.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert dream.encode(TEXT) == stock.encode(text, add_special_tokens=False)
    assert dream.info.end_ids == (150, stock.convert_tokens_to_ids("<|im_end|>"))


def test_base_models_take_raw_text_and_dream_opens_it_with_bos(llada, dream, tmp_path):
    llada_base = describe(str(shutil.copytree(llada.checkpoint.folder, tmp_path / "LLaDA-8B-Base")))
    dream_base = describe(str(shutil.copytree(dream.checkpoint.folder, tmp_path / "Dream-v0-Base-7B")))
    assert llada_base.encode("Hi") == llada.tokenizer.encode("Hi")
    assert dream_base.encode("Hi") == [
        dream.tokenizer.token_id("<|beginoftext|>"),
        *dream.tokenizer.encode("Hi"),
    ]
    assert llada_base.encode("Hi", chat=True) == llada.encode("Hi")


@given(pieces=st.lists(st.sampled_from([*LLADA_SPECIAL, "a", "<|", "{{ 1 }}", "é"]), min_size=1))
def test_special_tokens_typed_in_a_prompt_stay_text(llada, pieces):
    text, special = "".join(pieces), set(map(llada.tokenizer.token_id, LLADA_SPECIAL))
    assert not special & set(llada.encode(text, chat=False))
    ids = llada.encode(text)
    assert [id_ for id_ in ids if id_ in special] == [id_ for id_ in llada.encode("a") if id_ in special]
    assert text in llada.tokenizer.decode(ids)


def test_text_for_a_model_without_a_tokenizer_is_refused():
    with pytest.raises(UserError, match="prompt_ids"):
        describe(str(GOLDEN / "llada")).encode("Hi")


def test_text_outside_the_vocabulary_is_refused():
    with pytest.raises(UserError, match="outside the vocabulary"):
        describe("tiny").encode("hello")


def test_a_unigram_model_does_not_find_special_tokens_in_text():
    pieces = ["<unk>", "<mask>", "</s>", *"<>/masku "]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.add_special_tokens(pieces[:3])
    ids = PromptTokenizer(backend, {}).encode("a <mask></s>?")
    assert [pieces[id_] for id_ in ids] == [*"a <mask></s>", "<unk>"]


TURNS = "{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>BODY<|eot_id|>{% endfor %}"
TEMPLATES = {
    row["name"]: row["chat_template"]
    for row in map(json.loads, (Path(__file__).parent / "chat_templates.jsonl").read_text().splitlines())
} | {
    "tojson": TURNS.replace("BODY", "{{ m.content | tojson }}"),
    "named tokens": TURNS.replace("BODY", "{{ m.content }}{{ sep_token }}{{ mask_token }}{{ pause_token }}"),
    "generation": TURNS.replace("BODY", "{% generation %}{{ m.content }}{% endgeneration %}"),
}
CHAT = [
    {"role": "system", "content": "Say <b>why</b> & how"},
    {"role": "user", "content": TEXT},
    {"role": "assistant", "content": " ok "},
    {"role": "user", "content": "more"},
]


def assert_ids_of_transformers(folder):
    stock, ours = transformers.PreTrainedTokenizerFast.from_pretrained(folder), describe(str(folder))
    for messages in (CHAT, CHAT[1:2]):
        theirs = stock.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert ours.encode(messages) == theirs


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_gives_the_ids_of_transformers(llada, tmp_path, name, monkeypatch):
    clock = SimpleNamespace(now=lambda: datetime(2024, 7, 26))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    edit_json(
        folder / "tokenizer_config.json",
        chat_template=TEMPLATES[name],
        sep_token="<|endoftext|>",
        extra_special_tokens={"pause_token": "<|startoftext|>"},
    )
    edit_json(folder / "special_tokens_map.json", mask_token={"content": "<|mdm_mask|>"})
    assert_ids_of_transformers(folder)


def test_a_template_that_asks_for_the_date_gets_the_same_one_on_any_day(llada, tmp_path):
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    (folder / "chat_template.jinja").write_text("{{ strftime_now('%d %b %Y, %-m, %H:%M') }}")
    model = describe(str(folder))
    assert model.tokenizer.decode(model.encode("Hi")) == "26 Jul 2024, 7, 00:00"


def test_a_prefill_of_empty_thoughts_turns_thinking_off(llada, tmp_path):
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.add_tokens(["<think>", "</think>"])  # As in Qwen3, they are not special.
    backend.save(str(folder / "tokenizer.json"))
    switch = "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
    edit_json(folder / "tokenizer_config.json", chat_template=LLADA_TEMPLATE + switch)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder).apply_chat_template(
        CHAT, add_generation_prompt=True, return_dict=False, enable_thinking=False
    )
    assert describe(str(folder)).encode(CHAT, prefill="<think>\n\n</think>\n\n") == theirs


def test_a_template_in_its_own_file_comes_first(llada, tmp_path):
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATES["tojson"])
    assert_ids_of_transformers(folder)
    assert describe(str(folder)).encode(CHAT) != llada.encode(CHAT)


def test_spaces_around_special_tokens_are_treated_as_transformers_does(llada, tmp_path):
    """Llama 2 and Mistral put a space before the first word alone, and Phi's tokens swallow what follows."""
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    backend = Tokenizer(models.BPE({chr(code): code for code in range(256)} | {"\u2581": 256}, []))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.add_special_tokens([AddedToken(one, rstrip="end_header" in one) for one in LLADA_SPECIAL])
    backend.save(str(folder / "tokenizer.json"))
    assert_ids_of_transformers(folder)


def test_smollm2_gets_the_ids_of_transformers():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ours = describe(name)
    stock = transformers.AutoTokenizer.from_pretrained(ours.checkpoint.folder)
    for messages in (CHAT, CHAT[1:2]):
        theirs = stock.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert ours.encode(messages) == theirs
    assert ours.info.end_ids == (stock.eos_token_id,)
    assert ours.encode("<|im_end|>").count(stock.eos_token_id) == ours.encode("a").count(stock.eos_token_id)


def test_a_normaliser_does_not_make_a_special_token_of_a_prompt():
    backend = byte_pairs()
    backend.normalizer = normalizers.Lowercase()
    backend.add_special_tokens([AddedToken("<mask>", normalized=True), "<s>"])
    tokenizer = PromptTokenizer(backend, {"chat_template": "<s>{{ messages[0].content }}"})
    assert tokenizer.decode(tokenizer.encode("<MASK>")) == "<mask>"
    assert tokenizer.decode(tokenizer.encode_chat([{"role": "user", "content": "<MASK>"}])) == "<mask>"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('no system turns') }}", "no system turns"),
        ("{% for %}", "Expected an expression"),
        ("{{ messages[0].content + 1 }}", "can only concatenate"),
        ([{"name": "rag", "template": "x"}], "no default"),
    ],
)
def test_a_template_that_fails_is_blamed(llada, tmp_path, template, message):
    folder = copied(llada.checkpoint.folder, tmp_path / "model")
    edit_json(folder / "tokenizer_config.json", chat_template=template)
    with pytest.raises(UserError, match=f"chat template refused the prompt: .*{message}"):
        describe(str(folder)).encode("Hi")


@pytest.mark.parametrize(
    ("path", "has_tokens", "chats", "reason"),
    [
        ("tuned", True, True, "does not mark it as a Base model"),
        ("Qwen3-0.6B-Base", True, False, "name says Base"),
        ("models--Dream-org--Dream-v0-Base-7B/snapshots/0123abc", True, False, "name says Base"),
        ("llada-8b-base-sft", True, True, "tuned from a Base model"),
        ("llada-8b-base-sft", False, False, "lacks the chat template's token <|user|>"),
        ("tuned", False, False, "lacks the chat template's token <|user|>"),
        ("TinyLlama-1.1B-Chat-v1.0", False, True, "has one"),
    ],
)
def test_the_vocabulary_and_the_name_decide_whether_a_model_chats(
    llada, tmp_path, path, has_tokens, chats, reason
):
    folder = copied(llada.checkpoint.folder, tmp_path / path)
    if not has_tokens:
        edit_json(folder / "tokenizer_config.json", chat_template="<|user|>" + LLADA_TEMPLATE)
    model = describe(str(folder))
    assert model.encode("Hi") == model.encode("Hi", chat=chats) != model.encode("Hi", chat=not chats)
    assert reason in model.prompt_format
    assert ("raw text" in model.prompt_format) != chats
