"""deploy/kubernetes, as far as it can be tried with no kubelet."""

import contextlib
import json
import ssl

import httpx
import pytest

from roost_agent.run import DRAIN_SECONDS
from tests.deploy.apiserver import apiserver
from tests.deploy.pods import Addresses, Container, stored_secrets
from tests.deploy.reading import DEPLOY, known_variables, parse
from tests.local.rig import REPOSITORY, Terminal, shell_blocks
from tests.support.agents import START_PATIENCE
from tests.support.postgres import PostgresServer
from tests.support.waiting import until

pytestmark = pytest.mark.programs

GIVEN = {"POD_INDEX": "1", "POD_IP": "127.0.0.1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kubernetes")


@pytest.fixture(scope="module")
def kubectl(folder):
    """Of an API server on which the manual's steps have been taken."""
    (folder / "deploy").symlink_to(DEPLOY)
    with apiserver(folder) as kubectl, PostgresServer() as postgres:
        steps, _ = shell_blocks("docs/operations.md", "Kubernetes")
        Terminal(folder, kubectl.env | {"DATABASE": postgres.new_database()}).run(steps)
        kubectl.run("-n", "roost", "create", "serviceaccount", "default")  # As a controller would have.
        yield kubectl


def admission(kubectl, spec):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial", "namespace": "roost"}, "spec": spec}
    return kubectl.attempt("create", "--dry-run=server", "-f", "-", given=json.dumps(pod))


def test_an_api_server_takes_the_manifests_with_no_warning(kubectl, manifests):
    applied = kubectl.run("apply", "--validate=strict", "-f", "-", given=manifests.text)
    assert len(applied.splitlines()) == len(manifests.objects)


@pytest.mark.parametrize("name", ["scheduler", "gateway", "mlserver"])
def test_an_api_server_admits_each_pod_at_the_restricted_level(kubectl, manifests, name):
    result = admission(kubectl, manifests.pod(name))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_namespace_refuses_a_pod_that_may_be_root(kubectl, manifests):
    result = admission(kubectl, manifests.pod("mlserver") | {"securityContext": {}})
    assert result.returncode != 0
    assert 'violates PodSecurity "restricted' in result.stderr


def test_every_workload_has_a_service_and_a_budget_that_select_its_pods(manifests):
    services = {each["metadata"]["name"]: each["spec"]["selector"] for each in manifests.of_kind("Service")}
    budgets = {each["metadata"]["name"]: each["spec"]["selector"] for each in manifests.of_kind("PodDisruptionBudget")}
    for name, workload in manifests.workloads.items():
        assert services[name] == budgets[name]["matchLabels"] == workload["spec"]["selector"]["matchLabels"]


def test_callers_are_told_the_name_of_every_scheduler(manifests):
    spec = manifests.workloads["scheduler"]["spec"]
    names = [f"scheduler-{index}.{spec['serviceName']}:9004" for index in range(spec["replicas"])]
    (settings,) = manifests.of_kind("ConfigMap")
    assert settings["data"]["ROOST_SCHEDULER"].split(",") == names


def test_every_command_parses_and_none_goes_without_tls(manifests):
    for name, (container, _) in manifests.containers().items():
        command, variables = manifests.launch(container, GIVEN)
        settings = parse(command, variables)
        assert {variable for variable in variables if variable.startswith("ROOST_")} <= known_variables()
        assert not settings.get("plaintext")
        assert settings["listen"].startswith("127.0.0.1:") if name == "server" else settings["tls_cert"]


def test_the_server_outlives_its_agents_drain_and_is_given_no_credential(manifests):
    server, pod = manifests.containers()["server"]
    assert server in pod["initContainers"]
    assert server["restartPolicy"] == "Always"
    assert pod["terminationGracePeriodSeconds"] > DRAIN_SECONDS
    scratch = {volume["name"] for volume in pod["volumes"] if "emptyDir" in volume}
    assert {mount["name"] for mount in server["volumeMounts"]} <= scratch
    assert manifests.launch(server, GIVEN)[1] == {}
    assert pod["automountServiceAccountToken"] is False


def test_the_commands_probes_and_secrets_make_a_cluster_that_survives_its_leader(kubectl, manifests, folder):
    secrets, addresses = stored_secrets(kubectl), Addresses()
    names = {"scheduler-0": ["scheduler"], "scheduler-1": ["scheduler"], "gateway-0": ["gateway"]}
    names["mlserver-1"] = ["server", "agent"]
    first, second, *_, agent = containers = [
        Container(manifests, name, pod, secrets, addresses, folder) for pod in names for name in names[pod]
    ]
    variables = {"CA": "certs/ca.pem", "CERT": "certs/admin.pem", "KEY": "certs/admin.key"}
    schedulers = ",".join(f"127.0.0.1:{addresses[pod, 9004]}" for pod in ("scheduler-0", "scheduler-1"))
    admin = Terminal(
        folder, {"ROOST_SCHEDULER": schedulers} | {f"ROOST_TLS_{name}": path for name, path in variables.items()}
    )

    def infer(key):
        return httpx.post(
            f"https://127.0.0.1:{addresses['gateway-0', 9000]}/v2/models/multiplier/infer",
            json={"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": [1, 2, 3]}]},
            headers={"authorization": f"Bearer {key.strip()}"},
            verify=ssl.create_default_context(cafile=folder / "certs/ca.pem"),
            trust_env=False,
            timeout=30,
        )

    with contextlib.ExitStack() as running:
        for container in containers:
            running.callback(container.start().kill)
            if container is first:  # So that it leads.
                until(lambda: first.passes("startup"), "the first scheduler starts", START_PATIENCE)
        for each in containers:
            until(lambda each=each: each.passes("startup", "readiness", "liveness"), each.name, START_PATIENCE)

        assert first.process.stop() == 0
        admin.run(f"roost apply -f {REPOSITORY}/examples/custom --wait --timeout 60")
        assert infer(secrets["gateway-keys"]["keys"]).json()["outputs"][0]["data"] == [2, 4, 6]
        assert infer("another").status_code == 401

        second.process.stop()
        until(lambda: not agent.passes("readiness"), "an agent with no scheduler is not ready")
