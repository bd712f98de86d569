"""`report.html`: one file that works offline."""

import html

from maskfront.atomic import write_atomically
from maskfront.records.folder import SweepFolder


def write_report(folder: SweepFolder) -> None:
    front = folder.front()
    write_atomically(
        folder.report, f"<!doctype html><p>{html.escape(front.advice if front else '')}".encode()
    )
