"""Plays seeded histories of a sweep folder, and stops at the first after which its record is wrong.

python -m tests.histories 1000
"""

import argparse
import gc
import json
import os
import tempfile
from collections import Counter
from pathlib import Path

from tests.histories.machine import History, warm_up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as home:
        os.environ["MASKFRONT_HOME"] = home
        warm_up(Path(home))
        gc.freeze()
        for seed in range(options.first, options.first + options.count):
            with tempfile.TemporaryDirectory() as root:
                history = History(seed, Path(root))
                try:
                    history.play()
                except AssertionError as error:
                    error.add_note("\n  ".join([f"History {seed}:", *history.events]))
                    raise
            counts += history.counts
    print(json.dumps(dict(sorted(counts.items())), indent=2))


if __name__ == "__main__":
    main()
