"""How a protocol lays out worked examples and a question, as plain text or as a chat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from maskfront.tasks import Item


@dataclass(frozen=True)
class Example:
    """A row of a benchmark, ready to be either an item or a shot."""

    fields: Mapping[str, str]
    """What a layout's templates may name. There is always a `question`."""
    reference: Any
    place: str = ""

    @property
    def question(self) -> str:
        return self.fields["question"]


@dataclass(frozen=True)
class Layout:
    """`question`, `answer` and `prefill` are format strings over an example's fields."""

    question: str
    answer: str = ""
    """A shot's answer, with the space that parts it from the question."""
    shots: int = 0
    """How many the protocol uses."""
    header: str = ""
    separator: str = "\n\n"
    prefill: str = ""
    turns: bool = False
    """In a chat each shot is an exchange of its own. Otherwise all the text is one user turn."""

    def item(self, example: Example, shots: Sequence[Example], *, chat: bool) -> Item:
        questions = [self.question.format_map(each.fields) for each in (*shots, example)]
        answers = [self.answer.format_map(shot.fields) for shot in shots]
        questions[0] = self.header + questions[0]
        prefill = self.prefill.format_map(example.fields)
        worked = list(zip(questions[:-1], answers, strict=True))
        messages, text = [], questions[-1]
        if chat and self.turns:
            for question, answer in worked:
                messages += [
                    {"role": "user", "content": question},
                    {"role": "assistant", "content": answer.lstrip()},
                ]
        else:
            text = self.separator.join([*map("".join, worked), text])
        prompt = [*messages, {"role": "user", "content": text}] if chat else text
        return Item(prompt, example.reference, prefill, example.place)


def tagged(request: str, question: str, answer: str) -> Layout:
    """The layout of d1 (Zhao et al., arXiv:2504.12216): a reasoning section, then an answer section."""
    return Layout(
        header=f"{request} Lay your reply out like this:\n"
        "<reasoning>\nthe steps\n</reasoning>\n<answer>\nthe result\n</answer>\n\n",
        question=f"{question}\n",
        answer=f"<reasoning>\n{{solution}}\n</reasoning>\n<answer>\n{answer}\n</answer>",
        prefill="<reasoning>",
        turns=True,
    )


TAGGED_MATHS = tagged(
    "Work out this problem one step at a time, and put the result in \\boxed{}.",
    "{question}",
    "\\boxed{{{answer}}}",
)
