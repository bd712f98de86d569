"""The files in cluster/ are never launched, so they are held to their makers' schemas and our rules."""

import copy
import json
import os
import re
import shlex
import tomllib
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import botocore.loaders
import botocore.model
import botocore.validate
import jsonschema
import pytest
import yaml

from maskfront.config.spec import read_spec
from maskfront.runtime.workers.placement import WorkerResources

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"
KUBERAY = {"raycluster": None, "rayjob": "rayClusterSpec", "rayservice": "rayClusterConfig"}


def load(name):
    return yaml.safe_load((CLUSTER / f"{name}.yaml").read_text())


def entries(value):
    """Every key with its value, at any depth."""
    if isinstance(value, dict):
        yield from value.items()
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from entries(child)


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_an_autoscaler_config_passes_rays_own_checks(cloud):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = load(cloud)
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    jsonschema.validate(config, schema)
    assert config["provider"].keys() <= schema["properties"]["provider"]["properties"].keys()
    complete = prepare_config(copy.deepcopy(config))
    validate_config(complete)
    assert complete["head_setup_commands"] == complete["worker_setup_commands"] == []


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_a_cloud_has_a_bare_head_and_spot_workers_from_zero_and_no_public_address(cloud):
    config = load(cloud)
    head, worker = (config["available_node_types"][name] for name in (config["head_node_type"], "gpu"))
    assert (head["resources"], worker["min_workers"], worker["resources"]["GPU"]) == ({"CPU": 0}, 0, 1)
    assert {"MarketType": "spot", "provisioningModel": "SPOT"}.items() & {
        (key, str(value)) for key, value in entries(worker)
    }
    assert (config["auth_mode"], config["provider"]["use_internal_ips"]) == ("token", True)
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "--volume=/models:/models" in config["docker"]["run_options"]
    for node in (head["node_config"], worker["node_config"]):
        if cloud == "aws":  # Without groups of ours, Ray makes one that admits SSH from anywhere.
            (interface,) = node["NetworkInterfaces"]
            assert (interface["AssociatePublicIpAddress"], bool(interface["Groups"])) == (False, True)
        else:
            assert [list(interface) for interface in node["networkInterfaces"]] == [["subnetwork"]]


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_the_hubs_token_is_sent_to_where_the_nodes_read_it(cloud):
    config = yaml.safe_load((CLUSTER / f"{cloud}.yaml").read_text().replace("# file_mounts:", "file_mounts:"))
    jsonschema.validate(config, json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text()))
    (on_nodes,) = config["file_mounts"]
    assert f"--env=HF_TOKEN_PATH={on_nodes}" in config["docker"]["run_options"]
    assert '"HF_TOKEN_PATH"' in (files("huggingface_hub") / "constants.py").read_text()


def test_aws_nodes_are_valid_requests_to_ec2():
    """Ray's schema does not look into `node_config`. botocore carries EC2's."""
    ec2 = botocore.model.ServiceModel(botocore.loaders.Loader().load_service_model("ec2", "service-2"))
    request = ec2.operation_model("RunInstances").input_shape
    for node in load("aws")["available_node_types"].values():
        botocore.validate.validate_parameters({"MinCount": 1, "MaxCount": 1, **node["node_config"]}, request)
        assert node["node_config"]["InstanceType"] in request.members["InstanceType"].enum


@pytest.mark.parametrize("kind", KUBERAY)
def test_a_resource_passes_kuberays_schema(kind):
    if not (folder := os.environ.get("KUBERAY_CRDS")):
        pytest.skip("set KUBERAY_CRDS to ray-operator/config/crd/bases of a checkout of KubeRay")
    definition = yaml.load((Path(folder) / f"ray.io_{kind}s.yaml").read_text(), yaml.CSafeLoader)["spec"]
    resource = load(f"kuberay/{kind}")
    served = {f"{definition['group']}/{one['name']}": one for one in definition["versions"] if one["served"]}
    schema = served[resource["apiVersion"]]["schema"]["openAPIV3Schema"]
    for _, part in list(entries(schema)):  # As kubectl does. The schema alone lets a misspelt key pass.
        if isinstance(part, dict) and part.get("type") == "object" and "properties" in part:
            part.setdefault("additionalProperties", part.get("x-kubernetes-preserve-unknown-fields", False))
    validator = jsonschema.Draft4Validator(schema)
    assert resource["kind"] == definition["names"]["kind"]
    assert [f"{error.json_path}: {error.message}" for error in validator.iter_errors(resource)] == []
    resource["spec"].get(KUBERAY[kind], resource["spec"])["workerGroupSpecs"][0]["maxReplica"] = 1
    assert not validator.is_valid(resource)


@pytest.mark.parametrize("kind", KUBERAY)
def test_a_kuberay_cluster_scales_from_zero_asks_for_a_token_and_stays_inside(kind):
    resource = load(f"kuberay/{kind}")
    spec = resource["spec"].get(KUBERAY[kind], resource["spec"])
    head, (workers,) = spec["headGroupSpec"], spec["workerGroupSpecs"]
    assert (spec["rayVersion"], spec["authOptions"]) == (version("ray"), {"mode": "token"})
    assert (spec["enableInTreeAutoscaling"], workers["minReplicas"], workers["replicas"]) == (True, 0, 0)
    assert (head["rayStartParams"]["num-cpus"], head["serviceType"]) == ("0", "ClusterIP")
    exposing = {"hostPort", "hostNetwork", "nodePort", "enableIngress", "headService", "serveService"}
    assert exposing.isdisjoint(key for key, _ in entries(resource))
    for group in (head, workers):
        pod = group["template"]["spec"]
        (volume,), (mount,) = pod["volumes"], pod["containers"][0]["volumeMounts"]
        assert volume["persistentVolumeClaim"]["claimName"] == load("kuberay/models")["metadata"]["name"]
        assert mount["name"] == volume["name"]
        assert f"HF_HOME={mount['mountPath']} " in (CLUSTER / "Dockerfile").read_text()


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_rays_autoscaler_starts_a_pod_for_a_worker_that_names_its_accelerator(kind):
    from ray.autoscaler._private.kuberay.autoscaling_config import _node_type_from_group_spec
    from ray.autoscaler._private.resource_demand_scheduler import _default_utilization_scorer, get_nodes_for

    resource = yaml.safe_load((CLUSTER / "kuberay" / f"{kind}.yaml").read_text().replace("YOUR_GPU", "A100"))
    (group,) = resource["spec"].get(KUBERAY[kind], resource["spec"])["workerGroupSpecs"]
    types = {"gpu": _node_type_from_group_spec(group, is_head=False)}
    scorer = partial(_default_utilization_scorer, node_availability_summary=None)

    def started(accelerator):
        options = WorkerResources(1, 0, accelerator).options
        demand = {"GPU": options["num_gpus"], **(options["resources"] or {})}
        return get_nodes_for(types, {}, "head", 8, [demand], scorer)[0]

    assert [started(accelerator) for accelerator in ("A100", None, "H100")] == [{"gpu": 1}, {"gpu": 1}, {}]


def test_the_rayjob_runs_a_valid_spec_into_a_bucket():
    program, command, spec, *options = shlex.split(load("kuberay/rayjob")["spec"]["entrypoint"])
    options = dict(zip(options[::2], options[1::2], strict=True))
    assert (program, command, options["--out"][:5]) == ("maskfront", "sweep", "s3://")
    assert read_spec(spec, [options["--set"]]).workers.max == 8


def test_the_rayservice_holds_a_valid_serve_config():
    from ray.serve.schema import ServeDeploySchema

    config = ServeDeploySchema.model_validate(
        yaml.safe_load(load("kuberay/rayservice")["spec"]["serveConfigV2"])
    )
    assert config.applications[0].args["gpus"] == 1


def test_the_image_copies_all_that_the_package_is_built_from():
    lines = (CLUSTER / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY ") for name in line.split()[1:-1]}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [project["project"]["readme"], *wheel["packages"], *wheel["force-include"]]
    assert copied == {"pyproject.toml", "requirements.lock", *(name.split("/")[0] for name in needed)}


def test_the_image_has_the_compiler_and_headers_that_triton_needs():
    (packages,) = re.findall(r"apt-get install (.*)", (CLUSTER / "Dockerfile").read_text())
    assert {"gcc", "libc6-dev"} <= set(packages.split())


def test_only_mlflow_is_published_and_by_default_on_loopback():
    ports = {name: service.get("ports") for name, service in load("mlflow")["services"].items()}
    assert ports == {"postgres": None, "mlflow": ["${PRIVATE_IP:-127.0.0.1}:5000:5000"]}


@pytest.mark.parametrize("path", sorted(CLUSTER.rglob("*.yaml")), ids=lambda path: path.name)
def test_no_file_holds_a_secret_or_admits_everyone(path):
    text = path.read_text()
    assert not re.search(
        r"0\.0\.0\.0/0|::/0|LoadBalancer|NodePort|kind: (Secret|Ingress)|://[^/\s]+:[^/\s]+@", text
    )
    for key, value in entries(yaml.safe_load(text)):
        if re.search(r"(PASSWORD|_KEY|_KEY_ID|_TOKEN)$", str(key), re.IGNORECASE):
            assert value is None or re.fullmatch(r"\$\{\w+:\?.*\}", value), key
