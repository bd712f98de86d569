"""Binds a template, the style and the scripts into one HTML file that works offline.

Users' text reaches a page in three ways, and each keeps it text: the template escapes it, `tojson` cannot
close its script element, and `plots.plain` escapes what plotly would read as tags.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from maskfront.records.report import numbers

_PACKAGE = "maskfront.records.report"
_FILTERS = (numbers.figure, numbers.points, numbers.counted, numbers.duration, numbers.percent, numbers.times)


def render_page(
    template: str, context: Mapping[str, Any], package: str = _PACKAGE, scripts: Sequence[str] = ()
) -> str:
    """Render a template from `package`'s folder `templates`. It may extend `base.html.jinja`.

    Every page gets plotly, `page.js` and `plots.js`. `scripts` holds the source of any others.
    """
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, _PACKAGE)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    scripts = [get_plotlyjs(), asset("page.js"), asset("plots.js"), *scripts]
    style = asset("theme.css") + asset("report.css")
    return environment.get_template(template).render(
        context, style=style, scripts=scripts, policy=_policy(scripts)
    )


def asset(name: str) -> str:
    return (files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8")


def _policy(scripts: Sequence[str]) -> str:
    """Only these scripts run, and nothing is fetched. plotly styles inline, and saves pictures via blobs."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'"
    )
