"""A report, read as text and as the data of its plots."""

import html
import json
import re

from maskfront.records.report import write_report


class Report:
    def __init__(self, folder):
        write_report(folder)
        self.source = folder.report.read_text(encoding="utf-8")
        self.main = self.source[self.source.index("<main>") : self.source.index("</main>")]
        self.sections = re.findall(r'<section id="(\w+)"', self.main)

    def text(self, section=None):
        source = (
            re.search(rf'(?s)<section id="{section}".*?</section>', self.main)[0] if section else self.main
        )
        return " ".join(html.unescape(re.sub(r"(?s)<script.*?</script>|<.*?>", " ", source)).split())

    def block(self, name):
        return html.unescape(re.search(rf'(?s)<pre data-field="{name}".*?>(.*?)</pre>', self.main)[1])

    def data(self, name):
        return json.loads(re.search(rf'<script[^>]* id="{name}"[^>]*>(.*?)</script>', self.main)[1])

    def plots(self, kind):
        return list(
            map(json.loads, re.findall(rf'class="plot {kind}"><script[^>]*>(.*?)</script>', self.main))
        )

    def axes(self, kind):
        return [
            tuple(plot["layout"][axis]["title"]["text"] for axis in ("xaxis", "yaxis"))
            for plot in self.plots(kind)
        ]


def trace(plot, name):
    return next(trace for trace in plot["data"] if trace["name"] == name)
