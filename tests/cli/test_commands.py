"""The commands that need no Ray."""

import json

import pytest

from tests.commands import assert_refused, run, sets
from tests.models import GOLDEN, golden_cases


def json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_generate_prints_the_text_and_shows_the_canvas_on_stderr():
    result = run(
        "generate",
        "--model",
        "tiny",
        "--recipe",
        "{rule: {name: quota, per_step: 1}}",
        "--live",
        "shuffle CAFE",
    )
    assert sorted(result.stdout.strip()) == list("ACEF")
    masks = [line.count("░") for line in result.stderr.splitlines() if line]
    assert masks == list(range(15, -1, -1))


def test_the_help_of_generate_says_that_block_models_have_their_own_default():
    words = run("generate", "--help").stdout.replace("│", " ").split()
    assert "a block model's own sampler" in " ".join(words)


def test_generate_decodes_a_file_of_ids_and_recipes_in_order(tmp_path):
    cases = {case["id"]: case for case in golden_cases("llada")}
    guided, plain = cases["p4/llada_block16_steps16_cfg1.5"], cases["p1/threshold0.6"]
    own = {
        "rule": {"name": "quota", "steps": 16},
        "guidance": {"name": "cfg", "omega": 1.5},
        "length": 32,
        "block": 16,
    }
    rows = [{"prompt_ids": guided["prompt_ids"], "recipe": own, "id": 7}, {"prompt_ids": plain["prompt_ids"]}]
    (recipe := tmp_path / "recipe.yaml").write_text(
        "rule: {name: threshold, tau: 0.6}\nlength: 32\nblock: 16\n"
    )
    file = write_lines(tmp_path / "in.jsonl", rows)
    first, second = json_lines(
        run(
            "generate",
            "--model",
            GOLDEN / "llada",
            "--dtype",
            "float32",
            "--recipe",
            recipe,
            "--input",
            file,
            "--json",
        )
    )
    assert (first["ids"], first["steps"], first["passes"], first["text"]) == (
        guided["final_ids"][-32:],
        16,
        32,
        None,
    )
    assert (second["ids"], second["steps"]) == (plain["final_ids"][-32:], plain["forward_passes"])


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("{", "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"promt": "A"}', "Did you mean 'prompt'?"),
        ('{"prompt": "A", "recipie": {}}', "Did you mean 'recipe'?"),
        ('{"prompt_ids": [1.5]}', "whole numbers"),
        ('{"prompt_ids": [999]}', "outside the vocabulary"),
        ('{"prompt": "A", "recipe": {"lenght": 3}}', "Did you mean 'length'?"),
    ],
)
def test_generate_names_the_bad_line_before_it_decodes_any(tmp_path, line, phrase):
    (file := tmp_path / "in.jsonl").write_text('{"prompt": "shuffle AB"}\n\n' + line)
    assert_refused(run("generate", "--model", "tiny", "--input", file), "in.jsonl, line 3", phrase)


def test_generate_reads_a_fenced_file_and_a_seed_with_a_point(tmp_path):
    (file := tmp_path / "in.jsonl").write_text('```json\n{"prompt": "shuffle ABCDEF", "seed": 7.0}\n```\n')
    generate = ["generate", "--model", "tiny", "--recipe", "{temperature: 1, length: 16}", "--json"]
    expected = json_lines(run(*generate, "--seed", 7, "shuffle ABCDEF"))
    assert json_lines(run(*generate, "--input", file)) == expected


def test_generate_finds_the_parts_that_tiny_ships_and_refuses_them_elsewhere(tmp_path):
    from maskfront_workloads.tiny import CHECKPOINT

    (row,) = json_lines(run("generate", "--model", "tiny", "--recipe", "tracelock", "--json", "shuffle CAFE"))
    assert sorted(row["text"]) == list("ACEF")
    borrowed = {"rule": {"name": "tracelock", "part": str(CHECKPOINT / "parts" / "tracelock.safetensors")}}
    for recipe, phrase in (
        (borrowed, "was fitted for the backbone"),
        ({"rule": "tracelock"}, "maskfront fit tracelock"),
    ):
        file = write_lines(tmp_path / "in.jsonl", [{"prompt_ids": [1], "recipe": recipe}])
        assert_refused(run("generate", "--model", GOLDEN / "llada", "--input", file), phrase)


def test_score_grades_each_row(tmp_path):
    outputs = ["So #### 1,200", "It is 7.", "No idea", ""]
    file = write_lines(
        tmp_path / "out.jsonl", [{"output": output, "reference": "1200"} for output in outputs]
    )
    result = run("score", "gsm8k", file, "--json")
    assert [(row["score"], row["unreadable"]) for row in json_lines(result)] == [
        (1, 0),
        (0, 0),
        (0, 1),
        (0, 1),
    ]
    assert "0.2500 over 4 rows; 50.0% hold no readable answer" in result.stderr


def test_score_keeps_the_spelling_of_references(tmp_path):
    (file := tmp_path / "out.csv").write_text("Output;Reference\n007;007\n7;007\n")
    assert run("score", "exact_match", file).stdout == "1\n0\n"


def test_score_runs_code_only_when_allowed(tmp_path):
    reference = {
        "prompt": "def two():\n",
        "entry_point": "two",
        "test": "def check(f):\n    assert f() == 2\n",
    }
    file = write_lines(
        tmp_path / "out.jsonl", [{"output": f"    return {n}\n", "reference": reference} for n in (2, 3)]
    )
    assert_refused(run("score", "humaneval", file), "allow")
    assert run("score", "humaneval", file, "--allow-code-execution").stdout == "1\n0\n"


def test_list_names_what_is_installed():
    (names,) = json_lines(run("list", "--json"))
    wanted = {"rules": "axon", "guidance": "focore", "tasks": "gsm8k", "backbones": "tiny", "specs": "demo"}
    assert all(name in names[group] for group, name in wanted.items())


def test_a_dry_run_shows_the_files_first_item_as_the_model_sees_it(tmp_path):
    rows = [{"prompt": f"shuffle {letter}B", "answer": [f"B{letter}", "\x9b2J"]} for letter in "CADEF"]
    task = json.dumps({"name": "exact_match", "data": str(write_lines(tmp_path / "a.jsonl", rows))})
    command = ["sweep", "--dry-run", *sets(task=task, items="{}")]
    seen = "<|startoftext|>shuffleCB<|answer|>"
    assert json.loads(run(*command, "--json").stdout)["first_item"] == {
        "place": "a.jsonl, line 1",
        "text": seen,
        "tokens": 5,
        "written": "shuffle CB",
        "answer": ["BC", "\x9b2J"],
    }
    lines = run(*command).stdout.splitlines()
    assert {seen, "shuffle CB", r'Its answer: ["BC", "\x9b2J"]'} <= set(lines)


def test_a_dry_run_writes_nothing_and_sizes_the_holdout(tmp_path):
    def forecast(**overrides):
        return json.loads(
            run("sweep", "--dry-run", "--json", "--out", tmp_path / "out", *sets(**overrides)).stdout
        )

    ahead = forecast(margin=0.05, items__holdout=100)
    assert ahead["certifiable_margin"] > 0.05
    assert ahead["seconds"] > 0
    assert forecast(margin=0.05, items__holdout=ahead["holdout_needed"])["certifiable_margin"] <= 0.0505
    assert 0 <= forecast(margin="null", items__holdout=100)["margin"] - ahead["certifiable_margin"] < 0.005
    assert "held-out items" in run("sweep", "--dry-run", "--set", "margin=0.01").stdout
    assert run("sweep", "--dry-run", "--set", "margin=1e-7").returncode == 0
    assert not (tmp_path / "out").exists()
