"""Labelled texts in a language of a few words, and judges small enough to make on the spot."""

import csv
import random
from types import SimpleNamespace

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

CUES = {
    "sentiment": {"positive": "good fine", "negative": "bad poor"},
    "topic": {"sports": "goal team", "business": "bank firm", "world": "war vote"},
    "formality": {"formal": "thus hence", "informal": "lol dude"},
}
FILLER = ["the", "a", "it", "was", "is", "and", "of", "to", "in", "on", "we", "day", "man", "town", "so"]


def rows(attribute, count=30):
    """`count` different texts of each class. A text holds both cues of its class."""
    draw = random.Random(attribute)
    return [
        (" ".join(draw.sample([*cues.split(), *draw.sample(FILLER, 4)], 6)), label)
        for label, cues in CUES[attribute].items()
        for _ in range(count)
    ]


def table(path, texts, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *texts])
    return str(path)


def make(folder):
    """An `encoder`, a `classifier` whose LABEL_1 is positive, and a `language` model."""
    cues = [word for classes in CUES.values() for both in classes.values() for word in both.split()]
    words = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", *FILLER, *cues])}
    tokenizer = Tokenizer(models.WordLevel(words, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    sizes = {"vocab_size": len(words), "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    bert = transformers.BertConfig(**sizes, intermediate_size=8, max_position_embeddings=64)
    networks = {
        "encoder": transformers.BertModel(bert),
        "classifier": _trained(transformers.BertForSequenceClassification(bert), tokenizer),
        "language": transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)),
    }
    for name, network in networks.items():
        network.save_pretrained(folder / name)
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")
        wrapped.save_pretrained(folder / name)
    return SimpleNamespace(**{name: str(folder / name) for name in networks})


def _trained(classifier, tokenizer):
    texts = rows("sentiment")
    ids = torch.tensor([tokenizer.encode(text).ids for text, _ in texts])
    labels = torch.tensor([int(label == "positive") for _, label in texts])
    optimiser = torch.optim.Adam(classifier.parameters(), 1e-2)
    for _ in range(40):
        optimiser.zero_grad()
        classifier(ids, labels=labels).loss.backward()
        optimiser.step()
    return classifier
