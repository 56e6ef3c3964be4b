import io
import json

import pytest
import yaml

from roost import ManifestError, read_manifests
from roost.manifests.formats import to_manifest
from roost_proto import control_pb2
from roost_proto import jobs_pb2 as pb

PYTORCH_JOB = """
apiVersion: "kubeflow.org/v1"
kind: PyTorchJob
metadata: {name: digits, namespace: research}
spec:
  nprocPerNode: "2"
  runPolicy: {cleanPodPolicy: Running, backoffLimit: 0, ttlSecondsAfterFinished: 0, suspend: true}
  pytorchReplicaSpecs:
    Worker:
      replicas: 3
      restartPolicy: ExitCode
      template: &pod
        metadata:
          annotations: {sidecar.istio.io/inject: "false"}
        spec:
          nodeSelector: {zone: a}
          terminationGracePeriodSeconds: 0
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
          containers:
            - name: pytorch
              image: example/digits:1
              imagePullPolicy: Always
              ports: [{name: pytorchjob-port, containerPort: 23456}]
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
              workingDir: /srv
              command: [python, train.py]
              args: [--rate, 1e-3, --decay, 0.10, --epochs, 5, --cuda, no]
              resources:
                requests: {cpu: 500m}
                limits: {cpu: 2, memory: 1Gi, nvidia.com/gpu: "1"}
    Master:
      template: *pod
"""


def read(source):
    [only] = read_manifests(io.StringIO(source) if isinstance(source, str) else source).objects
    return only.definition.job


def short_job(spec):
    return f"apiVersion: roost/v1\nkind: Job\nmetadata: {{name: a}}\nspec: {{{spec}}}"


def pytorch_job(container="command: [run]", pod="", role="", roles="", spec=""):
    template = f"{{spec: {{containers: [{{name: pytorch, {container}}}], {pod}}}}}"
    return (
        "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {name: a}\n"
        f"spec: {{pytorchReplicaSpecs: {{Master: {{template: &pod {template}, {role}}}, {roles}}}, {spec}}}"
    )


def test_a_pytorch_job_is_read_with_its_master_first():
    manifests = read_manifests(io.StringIO(PYTORCH_JOB))
    job = manifests.objects[0].definition.job
    pod = {
        "command": ["python", "train.py", "--rate", "1e-3", "--decay", "0.10", "--epochs", "5", "--cuda", "no"],
        "expand_command": True,
        "working_dir": "/srv",
        "grace_seconds": 0,
        "processes_per_worker": "2",
        "selector": {"zone": "a"},
        "millicpus": 500,
        "memory_bytes": 2**30,
        "gpus": 1,
        "image": "example/digits:1",
    }
    job.ClearField("manifest")
    assert job == pb.Job(
        name="digits",
        meta={"namespace": "research"},
        groups=[
            pb.WorkerGroup(name="master", count=1, leader=True, **pod),
            pb.WorkerGroup(name="worker", count=3, restart_policy="ExitCode", **pod),
        ],
        backoff_limit=0,
        ttl_seconds=0,
        suspend=True,
        cleanup="STOP",
    )
    assert any("imagePullPolicy has no effect" in warning for warning in manifests.warnings)


@pytest.mark.parametrize(("policy", "cleanup"), [("None", "LET_FINISH"), ("Running", "STOP"), ("All", "PURGE")])
def test_a_clean_pod_policy_is_a_cleanup(policy, cleanup):
    assert read(pytorch_job(spec=f"runPolicy: {{cleanPodPolicy: {policy}}}")).cleanup == pb.Job.Cleanup.Value(cleanup)


def test_a_job_is_shown_as_it_was_written_with_the_present_suspend():
    job = read(PYTORCH_JOB)
    job.suspend = False
    shown = to_manifest(control_pb2.Object(job=job))
    expected = yaml.safe_load(
        PYTORCH_JOB.replace("suspend: true", "suspend: false").replace("0.10", "'0.10'").replace(" no]", " 'no']")
    )
    assert shown == expected
    assert read(json.dumps(shown)) == read(yaml.dump(shown)) == job


@pytest.mark.parametrize("kept", ["", "[1", '{"kind": "Secret", "spec": {}}'])
def test_a_job_from_another_client_is_shown_in_the_protocols_terms(kept):
    job = pb.Job(name="a", groups=[{"count": 1, "command": ["run"]}], manifest=kept)
    assert to_manifest(control_pb2.Object(job=job))["spec"] == {"groups": [{"count": 1, "command": ["run"]}]}


def test_a_pods_variables_are_expanded_as_kubernetes_does():
    env = "[{name: A, value: '$(B)'}, {name: B, value: b}, {name: C, value: '$(B)/$$(B)'}, {name: D}]"
    [group] = read(pytorch_job(f"env: {env}, command: [a]")).groups
    assert group.env == {"A": "$(B)", "B": "b", "C": "b/$(B)", "D": ""}


def test_variables_cannot_expand_without_bound():
    doubling = ", ".join(["{name: A, value: a}", *["{name: A, value: '$(A)$(A)'}"] * 64])
    with pytest.raises(ManifestError, match="env expands past the limit"):
        read(pytorch_job(f"command: [a], env: [{doubling}]"))


def test_a_short_job_keeps_exactly_the_text_typed():
    job = read(short_job("command: [echo, '$(A) $$', 010, 1.10, no, ''], env: {A: 1e3, B: off, C: }, cpus: 2.5E-1"))
    assert list(job.groups) == [
        pb.WorkerGroup(
            name="worker",
            count=1,
            command=["echo", "$(A) $$", "010", "1.10", "no", ""],
            env={"A": "1e3", "B": "off", "C": ""},
            millicpus=250,
        )
    ]
    assert not job.HasField("suspend")


def test_an_elastic_job_starts_at_its_minimum():
    job = read(short_job("command: [run], minWorkers: 2, maxWorkers: 5, autoscaling: {targetQueue: 1.5}, priority: -3"))
    assert (job.groups[0].count, job.priority) == (2, -3)
    assert job.elastic == pb.Elastic(min_workers=2, max_workers=5, target_queue=1.5)


def test_a_relative_folder_is_beside_the_manifest_wherever_it_is_applied_again(tmp_path):
    (tmp_path / "job.yaml").write_text(short_job("command: [run], workingDir: src"))
    job = read(tmp_path / "job.yaml")
    assert job.groups[0].working_dir == str(tmp_path / "src")
    assert read(to_manifest(control_pb2.Object(job=job))).groups == job.groups


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (short_job("template: {}").replace("roost/v1", "batch/v1"), "batch/v1 Job, which Roost does not serve"),
        (short_job("workers: 2"), "spec.command is required"),
        (short_job("command: []"), "spec.command is required"),
        (short_job("command: python a.py"), "spec.command must be a list such as"),
        (short_job('command: ["a\\0"]'), "spec.command[0] has a NUL"),
        (short_job("command: [a], env: {A=B: c}"), "spec.env has 'A=B', which cannot name a variable"),
        (short_job("command: [a], workers: 0"), "spec.workers must be a whole number from 1"),
        (short_job("command: [a], cpus: -1"), "spec.cpus must be a number of CPUs"),
        (short_job("command: [a], ttlSecondsAfterFinished: -1"), "ttlSecondsAfterFinished must be a whole number"),
        (short_job("command: [a], restartPolicy: Sometimes"), "must be OnFailure, Never, Always or ExitCode"),
        (short_job("command: [a], autoscaling: {}"), "spec.maxWorkers is required"),
        (short_job("command: [a], minWorkers: 3, maxWorkers: 2"), "spec.minWorkers is 3, which is above"),
        (short_job("command: [a], workers: 3, maxWorkers: 2"), "spec.workers is 3, which is outside"),
        (pytorch_job("args: [a]"), "containers[0].command is required: Roost cannot read an image's entrypoint"),
        (pytorch_job(role="replicas: 2"), "Master.replicas must be 1, not 2"),
        (pytorch_job(roles="master: {template: *pod}"), "master is a second Master"),
        (pytorch_job(roles="Chief: {template: *pod}"), "Chief is not a field"),
        (pytorch_job(spec="runPolicy: {ttlSecondsAfterFinished: -5}"), "runPolicy.ttlSecondsAfterFinished must be"),
        (pytorch_job(spec="elasticPolicy: {maxReplicas: 2}"), "spec.elasticPolicy is not supported"),
        (pytorch_job(spec="nprocPerNode: many"), "nprocPerNode must be auto, cpu, gpu or"),
        (pytorch_job(pod="initContainers: [{name: a}]"), "spec.initContainers is not supported"),
        (pytorch_job(pod="volumes: [{name: a, hostPath: {path: /a}}]"), "spec.volumes[0] is not supported"),
        (pytorch_job(pod="affinity: {nodeAffinity: {}}"), "spec.affinity is not supported"),
        (pytorch_job("command: [a]}, {name: sidecar"), "containers has 2 containers"),
        (pytorch_job("command: [a], volumeMounts: [{mountPath: /data}]"), "volumeMounts[0] is not supported"),
        (pytorch_job("command: [a], env: [{name: A, valueFrom: {a: b}}]"), "env[0].valueFrom is not supported"),
        (pytorch_job("command: [a], resources: {limits: {amd.com/gpu: 1}}"), "limits.amd.com/gpu is not a field"),
        (pytorch_job("command: [a], resources: {requests: {cpu: 2}, limits: {cpu: 1}}"), "cpu is above its limit"),
    ],
    ids=lambda text: "" if "\n" in text else text,
)
def test_a_mistake_is_refused_by_name(manifest, message):
    with pytest.raises(ManifestError) as refusal:
        read(manifest)
    assert message in str(refusal.value)
