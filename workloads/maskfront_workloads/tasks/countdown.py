"""Countdown: combine some numbers, each used once, into an expression that reaches a target."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import permutations
from random import Random
from typing import Annotated, Literal

import pydantic

from maskfront.errors import UserError
from maskfront.tasks import Item, Row, Score, Scorer, read_table
from maskfront_workloads.tasks.answers import cut
from maskfront_workloads.tasks.benchmark import Benchmark, ItemScorer, malformed, marks
from maskfront_workloads.tasks.layout import Example, Layout, tagged
from maskfront_workloads.tasks.markup import END_TOKENS, answer_section, last_box

_RULES = "Combine the numbers with +, -, * and / into an expression that equals the target. Use each once."
_QUESTION = "Numbers: {question}"
_LAYOUTS = {
    "plain": Layout(f"{_QUESTION}\nExpression:", " {answer}", shots=8, header=f"{_RULES}\n\n"),
    "d1": tagged(f"{_RULES} Put the expression alone in \\boxed{{}}.", _QUESTION, "\\boxed{{{answer}}}"),
}
_OPERATIONS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SPELLINGS = {
    r"\\times|\\cdot|\N{MULTIPLICATION SIGN}": "*",
    r"\\div|\N{DIVISION SIGN}": "/",
    r"\N{MINUS SIGN}": "-",
    r"\\left|\\right|\\[][(),]|[$`]": "",
    r"\\d?frac\{([^{}]*)\}\{([^{}]*)\}": r"((\1)/(\2))",
}
_MAX_CHARACTERS = 200
_MOST_TO_SOLVE = 4


class Goal(pydantic.BaseModel):
    """An item's reference."""

    numbers: list[Annotated[int, pydantic.Field(ge=0)]] = pydantic.Field(min_length=2)
    target: int

    @classmethod
    def of(cls, reference: object, place: str) -> "Goal":
        try:
            return cls.model_validate(reference)
        except pydantic.ValidationError:
            raise malformed(reference, place, "two or more whole `numbers` and a `target`") from None

    def solve(self) -> str | None:
        """None also where there are too many numbers to try every expression."""
        terms = [(Fraction(number), str(number)) for number in self.numbers]
        return _search(terms, self.target) if len(terms) <= _MOST_TO_SOLVE else None


def _search(terms: Sequence[tuple[Fraction, str]], target: int) -> str | None:
    if len(terms) == 1:
        return terms[0][1][1:-1] if terms[0][0] == target else None
    for sign, operation in _OPERATIONS.items():
        for first, second in permutations(range(len(terms)), 2):
            (left, left_text), (right, right_text) = terms[first], terms[second]
            if sign == "/" and not right:
                continue
            rest = [term for at, term in enumerate(terms) if at not in (first, second)]
            joined = (operation(left, right), f"({left_text} {sign} {right_text})")
            if found := _search([joined, *rest], target):
                return found
    return None


def _read_expression(output: str) -> str:
    """The last box, else the answer section, else the first line; without any `= result`."""
    text = cut(output, ("\nNumbers:", *END_TOKENS)).strip()
    expression = (last_box(text) or answer_section(text) or text.partition("\n")[0])[:_MAX_CHARACTERS]
    for pattern, plain in _SPELLINGS.items():
        expression = re.sub(pattern, plain, expression)
    return expression.partition("=")[0].strip()


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand)
        case ast.BinOp() if type(node.op) in _SIGNS:
            return _OPERATIONS[_SIGNS[type(node.op)]](_value(node.left), _value(node.right))
    raise SyntaxError("not arithmetic")


class ReachesTarget(ItemScorer):
    def score_one(self, item: Item, output: str) -> Score:
        goal, expression = Goal.of(item.reference, item.place), _read_expression(output)
        if not re.fullmatch(r"[-+*/() 0-9]+", expression):
            return marks(None)
        try:
            value = _value(ast.parse(expression, mode="eval").body)
        except ZeroDivisionError:
            return marks(False)
        except (SyntaxError, MemoryError):  # The second is how the parser reports deep nesting.
            return marks(None)
        used = sorted(map(int, re.findall(r"\d+", expression)))
        return marks(value == goal.target and used == sorted(goal.numbers))


class Countdown(Benchmark):
    protocol: Literal["plain", "d1"] | None = None
    """By default `d1` in a chat, and else `plain`."""
    count: int = pydantic.Field(2000, ge=1, le=100_000)
    """Puzzles to generate, where there is no `data`."""

    hub_has_train = False

    @property
    def length(self) -> int:
        return 32 if self.protocol == "plain" else 128

    def layout(self, *, chat: bool) -> Layout:
        return _LAYOUTS[self.protocol or ("d1" if chat else "plain")]

    def rows(self, source: str, split: str) -> list[Row]:
        return read_table(source, ["input", "output"], split=split)

    def example(self, row: Row) -> Example:
        numbers = ",".join(row.texts("input")).split(",")
        goal = Goal.of({"numbers": numbers, "target": row.text("output")}, row.place)
        return _example(goal, row.place)

    def splits(self, seed: int) -> tuple[list[Example], list[Example]]:
        test, train = super().splits(seed)
        return test or _generate(self.count, Random(f"countdown {seed}")), train

    def choose_shots(self, candidates: Sequence[Example], count: int, rng: Random) -> list[Example]:
        """The files hold no solutions, so the shots are solved here."""
        return [_solved(shot) for shot in super().choose_shots(candidates, count, rng)]

    def scorer(self) -> Scorer:
        return ReachesTarget()

    def ideal_output(self, item: Item) -> str | None:
        return Goal.of(item.reference, item.place).solve()


def _example(goal: Goal, place: str = "") -> Example:
    return Example({"question": f"{goal.numbers}\nTarget: {goal.target}"}, goal.model_dump(), place)


def _solved(example: Example) -> Example:
    goal = Goal.of(example.reference, example.place)
    if not (answer := goal.solve()):
        raise UserError(
            f"{example.place}: a shot needs a solution, and none was found. Set `shots: 0`, or give "
            f"`train_data` with solvable puzzles of at most {_MOST_TO_SOLVE} numbers."
        )
    worked = {"answer": answer, "solution": f"{answer} = {goal.target}"}
    return replace(example, fields={**example.fields, **worked})


def _generate(count: int, rng: Random) -> list[Example]:
    """Three numbers and a target, all from 1 to 100. No two puzzles differ only in the order of numbers."""
    goals: dict[tuple[int, ...], Goal] = {}
    while len(goals) < count:
        numbers = rng.choices(range(1, 101), k=3)
        inner, outer = rng.choices(list(_OPERATIONS.values()), k=2)
        a, b, c = map(Fraction, rng.sample(numbers, 3))
        target = outer(inner(a, b), c)
        if target.denominator == 1 and 1 <= target <= 100:
            goals[*sorted(numbers), int(target)] = Goal(numbers=numbers, target=int(target))
    return [_example(goal) for goal in goals.values()]
