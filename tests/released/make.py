"""Writes the stored sweeps, release, parts and decodes to a new folder. README.md says how to run it."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import maskfront

SPEC = Path(__file__).with_name("raced.yaml").resolve()
MASKFRONT = [sys.executable, "-m", "maskfront"]
PROMPTS = ["sudoku 1200000000000021", "shuffle AIBJCKDL", "shuffle PONMABCD"]
FITS = {
    "learn2pd": "--task puzzles --length 16 --block 16 --set prompts=40 --set epochs=300",
    "tracelock": "--task puzzles --length 16 --block 16 --set prompts=40 --set updates=300 --set state_dim=16"
    " --set lr=0.02 --set diff_dim=4 --set width=8 --set heads=2 --set ff_width=16",
    "steering": "--attribute half=half.csv --set task.data=prompts.txt --set dict_size=16 --set k=4"
    " --set steps=60 --set batch_size=128 --set lr=0.003 --set samples=4 --set tokens=1 --set layer=3",
}
SHAPE = {"length": 16, "block": 16}
STEERING = {"attributes": {"half": "late"}, "strength": 12, "part": "parts/steering.safetensors"}
FITTED = [
    *({"rule": {"name": name, "theta": 0.7, "part": f"parts/{name}.safetensors"}} for name in list(FITS)[:2]),
    *({"steering": {"name": name, **STEERING}} for name in ("sae", "contrastive", "probe", "pca")),
]


def command(*arguments):
    subprocess.run([*MASKFRONT, *arguments], check=True)


def make_paths_relative(file):
    file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))


def make_raced_sweep():
    command("sweep", SPEC, "--out", "raced")
    Path("raced/report.html").unlink()  # It holds all of Plotly.
    make_paths_relative(Path("raced/front.json"))


def make_focore_sweep():
    command("sweep", SPEC.with_name("focore.yaml"), "--out", "focore")
    Path("focore/report.html").unlink()
    make_paths_relative(Path("focore/front.json"))


def make_killed_sweep():
    with subprocess.Popen([*MASKFRONT, "sweep", SPEC, "--out", "killed"], start_new_session=True) as driver:
        while driver.poll() is None and not is_mid_search(Path("killed")):
            time.sleep(0.002)
        os.killpg(driver.pid, signal.SIGKILL)


def is_mid_search(folder):
    """Whether three trials have outputs, of which one is complete and one is still running."""
    rows = [json.loads(path.read_text())["row"] for path in folder.glob("journal/[0-9]*.json")]
    started = [row for row in rows if any(folder.glob(f"outputs/search-{row['trial']:05}-*"))]
    return len(started) >= 3 and {"complete", "running"} <= {row["status"] for row in started}


def make_parts():
    rng = random.Random(0)

    def texts(letters, count):
        return [f"shuffle {''.join(rng.choices(letters, k=6))}" for _ in range(count)]

    classes = {"early": "ABCDEFGH", "late": "IJKLMNOP"}
    rows = [f"{text},{label}" for label, letters in classes.items() for text in texts(letters, 60)]
    Path("half.csv").write_text("\n".join(["text,label", *rows]))
    Path("prompts.txt").write_text("\n".join(texts("ABCDEFGHIJKLMNOP", 12)))
    Path("parts").mkdir()
    for kind, options in FITS.items():
        out = f"parts/{kind}.safetensors"
        command("fit", kind, "--model", "tiny", "--set", "dtype=float32", "--out", out, *options.split())
    Path("half.csv").unlink()
    Path("prompts.txt").unlink()


def make_release():
    """A release with a point for each kind of part, and one with guidance."""
    recipes = [
        {"rule": "quota"},
        {"rule": "threshold", "guidance": {"name": "cfg", "omega": 0.5}},
        *FITTED[:3],
    ]
    flags = [f"--recipe={json.dumps(recipe | SHAPE)}" for recipe in recipes]
    options = (
        "--model tiny --task puzzles --items 16 --set dtype=float32 --set items.timing=1 --set margin=0.4"
    )
    command("eval", "--out", "evaluated", *options.split(), *flags)
    command("publish", "evaluated", "--name", "stored", "--allow-unconfirmed")
    shutil.rmtree("evaluated")
    (path,) = Path(os.environ["MASKFRONT_HOME"]).glob("**/artifacts/release/release.json")
    evidence = shutil.ignore_patterns("front.json", "report.html", "sweep.json", "trials.parquet")
    shutil.copytree(path.parent, "fitted_release", ignore=evidence)
    make_paths_relative(Path("fitted_release/release.json"))


def make_decodes():
    def row(name, recipe=None):
        model = maskfront.load(name, device="cpu", dtype="float32")
        decodes = {prompt: model.generate(prompt, recipe) for prompt in PROMPTS}
        outputs = {
            prompt: {"ids": one.ids, "commit_steps": one.commit_steps} for prompt, one in decodes.items()
        }
        return json.dumps({"model": name, "recipe": recipe, "outputs": outputs}) + "\n"

    points = json.loads(Path("fitted_release/release.json").read_text())["points"]
    rows = [row("tiny", recipe | SHAPE) for recipe in FITTED]
    rows += [row(name) for name in ("stored", *(f"stored@1:{point['trial']}" for point in points))]
    Path("decodes.jsonl").write_text("".join(rows))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    make_parts()
    make_release()
    make_decodes()
    make_raced_sweep()
    make_focore_sweep()
    make_killed_sweep()
    for hidden in list(Path().glob("**/.*")):  # Locks, and the writes that the kill cut off.
        hidden.unlink()
