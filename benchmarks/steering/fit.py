"""`maskfront fit steering` as a user runs it, with its wall time and the peak memory of all its processes."""

import json
import os
from pathlib import Path

from benchmarks.sweep import MASKFRONT, measured

MODEL, LENGTH = "answerdotai/ModernBERT-base", 12
SETTINGS = {"layer": 19, "k": 64, "lr": 0.001, "text_tokens": 32}
LOCAL_COPIES = {"sentiment": "sst2", "topic": "ag_news/test.csv", "formality": "formality"}


def sources(data: Path | None) -> dict:
    return {name: str(data.resolve() / copy) if data else {} for name, copy in LOCAL_COPIES.items()}


def fit(data: Path | None, part: Path, profile: str) -> dict:
    record = part.with_suffix(".json")
    if not record.exists():
        command = [
            *MASKFRONT,
            "fit",
            "steering",
            "--model",
            MODEL,
            "--length",
            str(LENGTH),
            "--out",
            str(part),
        ]
        command += [f"--attribute={name}={source or ''}" for name, source in sources(data).items()]
        command += [f"--set={key}={value}" for key, value in {**SETTINGS, "profile": profile}.items()]
        seconds, peak = measured(command, os.environ | {"MASKFRONT_HOME": str(part.parent / "home")})
        record.write_text(json.dumps({"seconds": seconds, "bytes": peak}))
    return json.loads(record.read_text())
