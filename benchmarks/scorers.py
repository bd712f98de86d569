"""Checks the scorers against reference solutions, and against verdicts that other people published.

    python benchmarks/scorers.py DATA_FOLDER [--show]

It runs the Python in those files, in the sandbox. The exit status is 1 if a reference solution fails, or if a
scorer passes fewer than 99% of the outputs that their source passed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from maskfront.tasks import Item, Row, read_table
from maskfront_workloads.tasks.benchmark import Benchmark
from maskfront_workloads.tasks.countdown import Countdown
from maskfront_workloads.tasks.gsm8k import Gsm8k
from maskfront_workloads.tasks.humaneval import HumanEval
from maskfront_workloads.tasks.math import Math500
from maskfront_workloads.tasks.mbpp import Mbpp
from maskfront_workloads.tasks.sudoku import Sudoku
from maskfront_workloads.tasks.svamp import Svamp

HUMANEVAL, MBPP = HumanEval(allow_code_execution=True), Mbpp(allow_code_execution=True)

SOLUTIONS: dict[str, tuple[Benchmark, Callable[[Row], str]]] = {
    "gsm8k/test.jsonl": (Gsm8k(), lambda row: row["answer"]),
    "svamp/SVAMP.json": (Svamp(), lambda row: f"{row['Equation']} = {row['Answer']}"),
    "math500/test.jsonl": (Math500(), lambda row: row["solution"]),
    "math500/test.jsonl, bare in tags": (Math500(), lambda row: f"<answer>{row['answer']}</answer>"),
    "math500/test.jsonl, with a full stop": (Math500(), lambda row: f"So \\boxed{{{row['answer']}.}}"),
    "humaneval/HumanEval.jsonl.gz": (HUMANEVAL, lambda row: row["canonical_solution"]),
    "mbpp/mbpp.jsonl": (MBPP, lambda row: row["code"]),
    "mbpp/sanitized-mbpp.json": (MBPP, lambda row: row["code"]),
}
GRADED: dict[str, Benchmark] = {
    "gsm8k_llada_d1": Gsm8k(),
    "gsm8k_gpt3": Gsm8k(),
    "gsm8k_llada_d1, as published": Gsm8k(protocol="d1", grading="published"),
    "math500_llada_d1": Math500(),
    "math500_llada_d1, as published": Math500(protocol="d1", grading="published"),
    "math_qwen": Math500(),
    "countdown_llada_d1": Countdown(),
    "sudoku_llada_d1": Sudoku(),
    "humaneval_gpt4": HUMANEVAL,
    "mbpp_typed_gpt4": MBPP,
}


def check_solutions(folder: Path) -> Iterator[bool]:
    print("| File | Reference solutions | Passed | Failed |\n|---|---|---|---|")
    for name, (task, solution) in SOLUTIONS.items():
        rows = task.rows(str(folder / name.partition(",")[0]), "test")
        items = [Item("", task.example(row).reference) for row in rows]
        scores = task.scorer().score(items, [solution(row) for row in rows])
        failed = [row.place for row, score in zip(rows, scores, strict=True) if score["quality"] != 1]
        print(f"| `{name}` | {len(rows)} | {len(rows) - len(failed)} | {'; '.join(failed)} |", flush=True)
        yield not failed


def check_verdicts(folder: Path, *, show: bool) -> Iterator[bool]:
    print("\n| File | Rows | Source passed | Of those, we pass | Only we pass | Unreadable |")
    print("|---|---|---|---|---|---|")
    for name, task in GRADED.items():
        rows = read_table(
            str(folder / "graded" / f"{name.partition(',')[0]}.jsonl"),
            ["id", "output", "reference", "correct"],
            optional=["correct_cells", "empty_cells"],
        )
        items = [Item("", row["reference"]) for row in rows]
        scores = task.scorer().score(items, [row["output"] for row in rows])
        pairs = list(zip(rows, scores, strict=True))
        disputed = [row for row, score in pairs if score["quality"] != source_quality(row)]
        passed = sum(row["correct"] for row in rows)
        agreed = sum(row["correct"] and score["quality"] == 1 for row, score in pairs)
        only_ours = sum(not row["correct"] and score["quality"] == 1 for row, score in pairs)
        unreadable = sum(score["unreadable"] for score in scores)
        print(
            f"| `{name}` | {len(rows)} | {passed} | {agreed} | {only_ours} | {unreadable:.0f} |", flush=True
        )
        for row in disputed if show else ():
            ending = row["output"].partition("<|")[0][-200:]
            print(
                f"{row['id']}: source {source_quality(row)}, {row['reference']!s:.90}, {ending!r}",
                file=sys.stderr,
            )
        is_exact = "empty_cells" in rows[0] or name.endswith("as published")
        yield not disputed if is_exact else agreed >= 0.99 * passed


def source_quality(row: Row) -> float:
    return row["correct_cells"] / row["empty_cells"] if "empty_cells" in row else float(row["correct"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print each disputed output to stderr")
    arguments = parser.parse_args()
    results = [*check_solutions(arguments.folder), *check_verdicts(arguments.folder, show=arguments.show)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
