"""ray_config.yaml and the KubeRay example, as Ray's launcher and autoscaler read them. Nothing is started."""

import re
import shlex
import sys

import pytest
import ray
import yaml
from ray.autoscaler._private import commands, docker
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.autoscaler_pb2 import GangResourceRequest
from ray.scripts.scripts import start
from support import ROOT

from stagewise.cluster.resources import ACTOR_CPUS

IMAGE = f"rayproject/ray:{ray.__version__.rpartition('.')[0]}.0-py{sys.version_info[0]}{sys.version_info[1]}"


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.fixture
def aws():
    return AutoscalingConfig(read("ray_config.yaml"), skip_content_hash=True)


@pytest.fixture
def kuberay():
    cluster = read("examples/kuberay.yaml")
    cluster["metadata"]["namespace"] = "default"
    return AutoscalingConfig(_derive_autoscaling_config_from_ray_cr(cluster), skip_content_hash=True)


@pytest.mark.parametrize("launcher", ["aws", "kuberay"])
@pytest.mark.parametrize(("gpus", "kind"), [(0, "sandbox"), (1, "gpu"), (2, "multi-gpu"), (4, "multi-gpu")])
def test_the_autoscaler_has_a_node_for_each_kind_of_actor(request, launcher, gpus, kind):
    config = request.getfixturevalue(launcher)
    bundle = ResourceRequestUtil.make({"CPU": ACTOR_CPUS} | ({"GPU": gpus} if gpus else {}))
    demand = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=config.get_node_type_configs(),
        max_num_nodes=config.get_max_num_nodes(),
        gang_resource_requests=[GangResourceRequest(requests=[bundle])],
    )
    assert [launch.instance_type for launch in ResourceDemandScheduler().schedule(demand).to_launch] == [kind]


def test_each_token_is_mounted_once(aws):
    mounts = dict(aws.get_config("file_mounts"))
    assert commands._ships_local_auth_token(aws._configs)
    mounts[commands.AUTH_TOKEN_REMOTE_PATH] = "token"
    options = aws.get_config("docker")["run_options"]
    command = docker.docker_start_cmds("ubuntu", "image", mounts, "name", options, "c", "/home/ray", "docker")
    targets = re.findall(r"-v \S+:(\S+)", command)
    assert len(set(targets)) == len(targets) and "/home/ray/.ray/auth_token" in targets
    assert re.search(r"HF_TOKEN_PATH=(\S+)/hf_token", command)[1] in targets


def test_each_aws_node_has_a_system_a_profile_and_the_packages_for_its_hardware(aws):
    for kind in aws.get_config("available_node_types"):
        machine, has_gpus = aws.get_cloud_node_config(kind), "GPU" in aws.get_node_resources(kind)
        assert "ubuntu-24.04" in machine["ImageId"] and machine["IamInstanceProfile"]
        assert aws.get_docker_config(kind)["image"] == f"{IMAGE}-{'cu130' if has_gpus else 'cpu'}"
        is_head = kind == aws.get_head_node_type()
        setup = " ".join(aws.get_head_setup_commands() if is_head else aws.get_worker_setup_commands(kind))
        assert ("vllm" in setup) == has_gpus == ("--torch-backend cpu" not in setup)
        assert "[cluster" in setup and ("boto3" in setup) == is_head


def test_ray_start_takes_the_options_that_the_launcher_gives_it(aws):
    for line in aws.get_head_start_ray_commands()[-1], aws.get_worker_start_ray_commands()[-1]:
        options = shlex.split(line.partition("ray start")[2])
        assert start.make_context("start", options).params["disable_usage_stats"]


def test_each_pod_gets_the_hubs_token_and_only_those_with_gpus_get_cuda():
    spec = read("examples/kuberay.yaml")["spec"]
    for group in spec["headGroupSpec"], *spec["workerGroupSpecs"]:
        [container] = group["template"]["spec"]["containers"]
        assert "HF_TOKEN" in [variable["name"] for variable in container["env"]]
        assert container["image"].endswith("-cuda") == ("nvidia.com/gpu" in container["resources"]["limits"])
