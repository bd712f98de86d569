"""The config for `serve deploy`, and a sweep's folder served where nothing but loopback exists."""

import ipaddress
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ray._common.utils import import_attr
from ray.serve._private.build_app import build_app
from ray.serve.config import AutoscalingConfig
from ray.serve.schema import ServeDeploySchema

from maskfront.errors import UserError
from tests.serving.fronts import swept
from tests.tracing import traced

ROOT = Path(__file__).parents[2]
CLIENT = """
import json, sys
from tests.serving.servers import serving

with serving(sys.argv[1]) as server:
    body = {"model": "puzzles@best", "prompt": "sudoku 1200000000000021"}
    print(server.http.post("/v1/completions", json=body).text)
"""


def test_the_config_fits_serves_schema_and_builds_the_deployment_that_it_scales():
    config = yaml.safe_load((ROOT / "cluster" / "serve.yaml").read_text())
    (app,) = ServeDeploySchema.model_validate(config).applications
    builder = import_attr(app.import_path)
    built = build_app(builder(app.args), name=app.name)
    assert [one.name for one in app.deployments] == [one.name for one in built.deployments]
    scaling = config["applications"][0]["deployments"][0]["autoscaling_config"]
    assert scaling.keys() <= AutoscalingConfig.model_fields.keys()
    assert scaling["min_replicas"] < scaling["max_replicas"]
    with pytest.raises(UserError, match="Did you mean 'workers'"):
        builder(app.args | {"worker": 2})


@pytest.mark.cluster
def test_a_folder_is_served_under_its_specs_name_with_no_address_but_loopback(tmp_path):
    log = tmp_path / "calls"
    result = subprocess.run(
        [*traced(log), sys.executable, "-c", CLIENT, swept(tmp_path / "sweep")],
        # Without the tests' own guards. Through Serve's proxy, as on a cluster, which the other tests bypass.
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    reply = json.loads(result.stdout)
    assert re.fullmatch("12[1-4]{12}21", reply["choices"][0]["text"])
    assert (reply["maskfront"]["name"], reply["maskfront"]["version"]) == ("puzzles:2", None)

    def is_loopback(text):
        address = ipaddress.ip_address(text)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback

    calls = re.findall(
        r'(\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text()
    )
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert {call for call in calls if call[1] == "53" or not is_loopback(call[2])} == set()
