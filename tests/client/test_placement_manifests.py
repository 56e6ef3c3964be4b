import io

import pytest

from roost import ManifestError, read_manifests
from roost_proto import scheduler_pb2 as pb


def read_all(spec):
    text = f"apiVersion: mlops.seldon.io/v1alpha1\nkind: Model\nmetadata: {{name: a}}\nspec: {{storageUri: /a, {spec}}}"
    return read_manifests(io.StringIO(text))


def read(spec):
    return read_all(spec).objects[0].definition.model


def test_placement_fields_are_read():
    model = read(
        "gpus: 2, gpuMemory: 4Gi, selector: {zone: a, ssd: yes}, priority: -7, spreadBy: rack, strategy: Recreate"
    )
    assert model.modelSpec == pb.ModelSpec(uri="/a", gpus=2, gpuMemoryBytes=2**32, selector={"zone": "a", "ssd": "yes"})
    assert model.deploymentSpec == pb.DeploymentSpec(replicas=1, priority=-7, spreadBy="rack", strategy="Recreate")


def test_kubernetes_forms_mean_the_same():
    assert read("selector: {matchLabels: {a: b}}, strategy: {type: Recreate}") == read(
        "selector: {a: b}, strategy: Recreate"
    )


def test_a_model_that_may_sleep_is_loaded_once():
    deployment = read("autoscaling: {targetQueue: 2, idleSeconds: 0.5}, minReplicas: 0").deploymentSpec
    assert deployment == pb.DeploymentSpec(replicas=1, autoscaling={"targetQueue": 2, "idleSeconds": 0.5})


def test_an_idle_time_for_a_model_that_never_sleeps_is_named():
    [warning] = read_all("autoscaling: {idleSeconds: 5}, minReplicas: 1").warnings
    assert "spec.autoscaling.idleSeconds has no effect" in warning


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("autoscaling: {targetQueue: 0}", "spec.autoscaling.targetQueue must be a number above 0"),
        ("autoscaling: {targetQueue: 1e999}", "spec.autoscaling.targetQueue must be a number above 0"),
        ("autoscaling: {idleSeconds: -1}", "spec.autoscaling.idleSeconds must be a number above 0"),
        ("priority: 3000000000", "spec.priority must be a whole number from -2147483648"),
        ("gpus: -1", "spec.gpus must be a whole number from 0 to 64"),
        ("gpus: 0.5", "spec.gpus must be a whole number from 0 to 64"),
        ("gpuMemory: -1Gi", "spec.gpuMemory '-1Gi' is negative"),
        ("gpus: 0, gpuMemory: 1Gi", "spec.gpuMemory needs a GPU"),
        ("selector: zone=a", "spec.selector must be a mapping of labels"),
        ("selector: {zone: [a, b]}", "spec.selector.zone must be text"),
        ("selector: {zone=a: }", "spec.selector has 'zone=a', which cannot name a label"),
        ("selector: {matchLabels: {a: b}, zone: a}", "spec.selector.zone is not a field"),
        ("selector: {matchExpressions: [{key: a}]}", "spec.selector.matchExpressions is not supported"),
        ("spreadBy: ''", "spec.spreadBy has '', which cannot name a label"),
        ("strategy: {type: Blue}", "spec.strategy.type must be RollingUpdate or Recreate"),
        ("strategy: Recreate, canary: true", "spec.strategy is Recreate, but a canary"),
    ],
)
def test_a_mistake_is_refused_by_field(spec, message):
    with pytest.raises(ManifestError) as refusal:
        read(spec)
    assert message in str(refusal.value)
