"""`verify --endpoint` against llama.cpp's server, which is given the weights that the sweep ran on."""

import json
import shutil
from contextlib import suppress

import httpx
import pytest

import maskfront
from maskfront.tasks import Item, Pools
from maskfront_workloads.tasks.own_data import ExactMatch
from tests.backbones.folders import copied, tokenizer_with
from tests.commands import assert_refused, run
from tests.models import GOLDEN
from tests.services import HOST, free_ports, running
from tests.verify.gguf import write_gguf
from tests.verify.sweeps import evaluated, verified

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed"),
]

END, END_ID, KEY, RECIPE = "<|endoftext|>", 150, "sesame", "{length: 6}"
TEMPLATE = (
    "{% for one in messages %}[{{ one.role }}]{{ one.content }};{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
PROMPTS = [f"What is {number} and {7 * number}?" for number in range(12)]


class Prefilled(ExactMatch):
    prefill: str = ""

    def load(self, *, chat, seed):
        items = super().load(chat=chat, seed=seed).test
        return Pools([Item(item.prompt, item.reference, self.prefill) for item in items])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """SDAR's network is Qwen3's, so its random weights serve as a causal model too."""
    folder = tmp_path_factory.mktemp("llama") / "model"
    copied(GOLDEN / "sdar", folder, ["block_size", "mask_token_id"], model_type="qwen3")
    tokenizer = tokenizer_with({END: END_ID})
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": END_ID}))
    tokens = [tokenizer.id_to_token(id_) for id_ in range(tokenizer.get_vocab_size())]
    write_gguf(folder, folder.with_suffix(".gguf"), tokens, [END], END_ID, TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def url(model):
    (port,) = free_ports(1)
    command = ["llama-server", "--model", model.with_suffix(".gguf"), "--host", HOST, "--port", str(port)]
    command += ["--offline", "--no-webui", "--api-key", KEY, "--threads", "1", "--parallel", "2"]
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{HOST}:{port}/health", trust_env=False).is_success

    with running(command, is_ready):
        yield f"http://{HOST}:{port}/v1"


def swept(model, out, chat, prefill=""):
    """The answers are the model's own outputs, so that any other output is a loss."""
    local = maskfront.load(str(model), dtype="float32")
    prompts = [local.description.encode(prompt, chat=chat, prefill=prefill) for prompt in PROMPTS]
    decodes = local.generate_many([local.request(ids, RECIPE) for ids in prompts])
    rows = [{"prompt": prompt, "answer": one.text} for prompt, one in zip(PROMPTS, decodes, strict=True)]
    data = out.with_suffix(".jsonl")
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {"name": f"{__name__}:Prefilled", "data": str(data), "chat": chat, "prefill": prefill}
    return evaluated(out, model, json.dumps(task), [RECIPE], len(PROMPTS), margin=0.3)


@pytest.mark.parametrize("prefill", ["", "It is"])
@pytest.mark.parametrize("chat", [True, False])
def test_the_same_weights_give_every_stored_output(chat, prefill, model, url, tmp_path):
    report = verified(swept(model, tmp_path / "out", chat, prefill), "--endpoint", url, "--api-key", KEY)
    assert (report["confirmed"], report["recipe"]["quality"], report["recipe"]["outputs_changed"]) == (
        True,
        1,
        0,
    )


def test_another_prompt_format_fails_and_so_does_a_missing_key(model, url, tmp_path):
    out = swept(model, tmp_path / "out", chat=True)
    report = verified(out, "--endpoint", url, "--api-key", KEY, "--set", "task.chat=false")
    assert (report["verdict"], report["model_got_worse"]) == ("worse", True)
    assert_refused(run("verify", out, "--endpoint", url), "answered 401", "--api-key")
