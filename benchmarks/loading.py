"""What a data file ten times the size costs to load, in each format: `python benchmarks/loading.py`.

Each load runs in a fresh process. The whole process is what a user waits for, and the run fails if that
grows more than tenfold. The load alone leaves out start-up and imports, so linear growth reads as about 10.
"""

import csv
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROWS, FACTOR, REPEATS = 8_000, 10, 2
FORMATS = ("csv", "tsv", "json", "jsonl", "jsonl.gz", "parquet")


class Cost(NamedTuple):
    load_s: float
    load_mib: float
    process_s: float
    process_mib: float


def write(path: Path, count: int) -> None:
    story = 'A shop sells "large" boxes of pens, and restocks them every week. ' * 3
    rows = [{"prompt": f"{story}How many are in box {n:06}?", "answer": f"{n:06}"} for n in range(count)]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        return
    with (
        gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w", newline="") as file
    ):
        if path.suffix == ".json":
            file.write(json.dumps(rows))
        elif ".jsonl" in path.suffixes:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)


def peak_mib() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` starts from the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def load(warm_up: str, path: str) -> Cost:
    from maskfront_workloads.tasks.own_data import ExactMatch

    ExactMatch(data=warm_up).load(chat=False, seed=0)
    seconds, mib = time.process_time(), peak_mib()
    ExactMatch(data=path).load(chat=False, seed=0)
    return Cost(time.process_time() - seconds, peak_mib() - mib, time.process_time(), peak_mib())


def measure(folder: Path, kind: str, count: int) -> Cost:
    warm_up, path = folder / f"one.{kind}", folder / f"many.{kind}"
    write(warm_up, 1)
    write(path, count)
    command = [sys.executable, __file__, str(warm_up), str(path)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(REPEATS)]
    return Cost(*map(min, zip(*runs, strict=True)))


def main() -> int:
    print(f"{ROWS:,} rows, then {ROWS * FACTOR:,}. CPU time and peak RSS, least of {REPEATS} runs.\n")
    print("| Format | Load, s | Load, MiB | Process, s | Process, MiB |\n|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for kind in FORMATS:
            small, large = (measure(Path(folder), kind, count) for count in (ROWS, ROWS * FACTOR))
            cells = (f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True))
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)
            worst = max(worst, large.process_s / small.process_s, large.process_mib / small.process_mib)
    return int(worst > FACTOR)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(load(*sys.argv[1:])))
    else:
        sys.exit(main())
