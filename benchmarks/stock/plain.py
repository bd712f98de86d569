"""How a stock trial decodes: one prompt at a time, without a memo."""

import torch


@torch.inference_mode()
def threshold_loop(model, prompt, tokens, length, block, tau):
    """Fast-dLLM's loop over a `transformers` model. Returns the answer's ids and the number of passes.

    It stops as soon as the text before an end token is complete, as the engine does.
    """
    mask, start, passes = tokens["mask"], len(prompt), 0
    ids = torch.tensor([*prompt, *[mask] * length, *tokens["closing"]])
    for first in range(start, start + length, block):
        positions = torch.arange(first, min(first + block, start + length))
        while len(masked := positions[ids[positions] == mask]):
            logits, passes = model(ids[None]).logits[0, masked], passes + 1
            logits[:, mask] = -torch.inf
            confidence, proposals = logits.softmax(-1).max(-1)
            chosen = confidence >= tau
            chosen[confidence.argmax()] = True
            ids[masked[chosen]] = proposals[chosen]
            answer = ids[start : start + length].tolist()
            stop = next((at for at, id_ in enumerate(answer) if id_ in (mask, *tokens["ends"])), None)
            if stop is not None and answer[stop] != mask:
                return answer[:stop], passes
    return answer, passes


def load(job):
    """A function from a recipe and a case to the text and the number of passes."""
    spec = job["spec"]
    if spec["model"] != "tiny" and spec["space"].get("rule") == "threshold":
        return _over_transformers(spec["model"], job["tokens"])
    return _with_our_rules(spec["model"], spec["seed"])


def _over_transformers(name, tokens):
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).eval()

    def decode(recipe, case):
        settings = recipe["length"], recipe["block"], recipe["rule"]["tau"]
        ids, passes = threshold_loop(model, case["ids"], tokens, *settings)
        return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False), passes

    return decode


class EveryLogit(torch.nn.Module):
    """A masked LM in the layers of `transformers`, with the head on every row, as its `forward` has it."""

    def __init__(self, network):
        super().__init__()
        self.network, self.embedding, self.head = network, network.embedding, torch.nn.Identity()

    def forward(self, batch):
        return self.network.head(self.network(batch))


def _with_our_rules(name, seed):
    """A stock user would write twenty loops. This one has our caches, and for `tiny` our network too."""
    from dataclasses import replace

    from maskfront.backbones.backbone import Backbone
    from maskfront.engine.engine import Engine
    from maskfront.model import Model

    model = Model(name, device="cpu", dtype="float32")
    if name == "tiny":
        engine = model.engine
    else:
        from maskfront.backbones.models.masked_lm import adapt

        network = adapt(model.description, torch.device("cpu"), torch.float32)
        engine = Engine(Backbone(model.description, EveryLogit(network)))

    def decode(recipe, case):
        request = replace(model.request(case["ids"], recipe), seed=(seed, int(case["id"], 16), 0))
        (decoded,) = engine.decode([request])
        return decoded.text, decoded.passes

    return decode
