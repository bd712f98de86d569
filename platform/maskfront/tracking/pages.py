"""Links into MLflow's pages, and what those pages are told to show."""

import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_TRAINING = "workflowType=machine_learning"
"""Without it, MLflow shows an experiment's traces instead of its runs, and hides the registry."""
_MARKDOWN = re.compile(r"[\\`*\[\]<>~&|$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def as_description(text: str) -> str:
    """One line that MLflow shows as it is, both where it reads Markdown and, if it is ordinary, where not."""
    return _MARKDOWN.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def version_path(name: str, number: int) -> str:
    return f"/#/models/{quote(name, safe='')}/versions/{number}?{_TRAINING}"


def front_path(client: "MlflowClient", parent: "Run") -> str:
    """The chart of a sweep's finalists: their final quality against their measured latency.

    MLflow takes a chart only from a saved view, which is a tag of the experiment. This saves it if need be.
    """
    experiment, key = parent.info.experiment_id, parent.info.run_id
    is_loaded = parent.data.metrics.get("recommended.under_load_mean_s", 0) > 0  # NaN once `load` is removed.
    view = json.dumps(_front_view(key, "under_load_mean_s" if is_loaded else "latency_s"))
    tag = f"mlflow.sharedViewState.{key}"
    if client.get_experiment(experiment).tags.get(tag) != view:
        client.set_experiment_tag(experiment, tag, view)
    return f"/#/experiments/{experiment}/runs?{_TRAINING}&compareRunsMode=CHART&viewStateShareKey={key}"


def _front_view(parent: str, latency: str) -> dict[str, Any]:
    axes = {"xaxis": {"key": latency, "type": "METRIC"}, "yaxis": {"key": "final_quality", "type": "METRIC"}}
    chart = {
        "uuid": "front",
        "type": "SCATTER",
        "metricSectionId": "front",
        "runsCountToCompare": 100,
        **axes,
    }
    shown = {"front": "The front", "model": "Model metrics", "system": "System metrics"}
    sections = [
        {"uuid": key, "name": name, "display": key == "front", "isGenerated": key != "front"}
        for key, name in shown.items()
    ]
    sections[0] |= {"columns": 1, "cardHeight": 500}
    columns = ["tags.`role`", "tags.`verdict`", "params.`rule`"]
    return {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{parent}' and tags.on_front = 'true'",
        "orderByKey": f"metrics.`{latency}`",  # In any order but by date, children are not folded away.
        "orderByAsc": True,
        "selectedColumns": [
            *columns,
            *(f"metrics.`{name}`" for name in ("final_quality", latency, "speedup")),
        ],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [chart],
        "compareRunSections": sections,
        "isAccordionReordered": True,
    }
