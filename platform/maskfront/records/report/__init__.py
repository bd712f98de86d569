"""`report.html`: what a sweep found, as one file that is built from its folder alone and works offline."""

from maskfront.records.folder import SweepFolder


def write_report(folder: SweepFolder) -> None:
    """Write the report of a finished sweep into its folder."""
    from maskfront.records.report.page import render

    folder.write_report(render(folder).encode(errors="replace"))
