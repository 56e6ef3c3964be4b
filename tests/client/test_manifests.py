import io
import json
import textwrap

import pytest
import yaml

from roost import ManifestError, read_manifests

IRIS = """\
apiVersion: mlops.seldon.io/v1alpha1
kind: Model
metadata:
  name: iris
spec:
  storageUri: s3://models/iris
  requirements: [sklearn]
"""
AS_DICT = yaml.safe_load(IRIS)
AS_JSON = json.dumps(AS_DICT, indent="\t")


def read(text):
    stream = io.BytesIO(text if isinstance(text, bytes) else text.encode())
    stream.name = "m.yaml"
    return read_manifests(stream)


def definition(text):
    [only] = read(text).objects
    return only.definition


def iris_with(spec):
    return IRIS + textwrap.indent(spec, "  ") + "\n"


def other(kind, spec):
    return f"apiVersion: mlops.seldon.io/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n"


def test_a_model_has_every_field_that_was_written():
    model = definition(
        iris_with(
            "modelType: python\nmemory: 1.5Gi\nminReplicas: 2\nmaxReplicas: 4\nserver: pool\nartifactVersion: 0\n"
            "secretName: bucket\nparameters: [{name: threshold, value: 0.50}]\n"
            "canary: {steps: [5, 25], stepSeconds: 0.5, minRequests: 7}\nexplainer: {type: anchor, modelRef: b}"
        )
    ).model
    spec, deployment = model.modelSpec, model.deploymentSpec
    assert (model.meta.name, spec.uri, spec.server) == ("iris", "s3://models/iris", "pool")
    assert (spec.requirements, spec.memoryBytes) == (["sklearn", "python"], 1_610_612_736)
    assert spec.HasField("artifactVersion")
    assert (spec.storageConfig.storageSecretName, spec.explainer.modelRef) == ("bucket", "b")
    assert [(each.name, each.value) for each in spec.parameters] == [("threshold", "0.50")]
    assert (deployment.replicas, deployment.minReplicas, deployment.maxReplicas) == (2, 2, 4)
    canary = deployment.canary
    assert (canary.steps, canary.stepSeconds, canary.minRequests) == ([5, 25], 0.5, 7)


@pytest.mark.parametrize(("spec", "replicas"), [("", 1), ("replicas:", 1), ("minReplicas: 0", 1), ("replicas: 0", 0)])
def test_replicas_default_to_one(spec, replicas):
    assert definition(iris_with(spec)).model.deploymentSpec.replicas == replicas


@pytest.mark.parametrize(("value", "is_on"), [("{}", True), ("true", True), ("false", False), ("null", False)])
def test_a_canary_can_be_switched_on_with_its_defaults(value, is_on):
    assert definition(iris_with(f"canary: {value}")).model.deploymentSpec.HasField("canary") is is_on


@pytest.mark.parametrize("typed", ["1e9", "no", "010", "1.10", "0x1F", "12:30", "2024-01-01", "1_000", ".inf", "On"])
def test_text_stays_as_it_was_typed(typed):
    text = iris_with(f"parameters:\n- name: {typed}\n  value: {typed}")
    model = definition(text.replace("  name: iris", f"  name: iris\n  labels:\n    {typed}: {typed}")).model
    assert (model.modelSpec.parameters[0].name, model.modelSpec.parameters[0].value) == (typed, typed)
    assert model.meta.kubernetesMeta.labels == {typed: typed}


KUBECTL = """\
apiVersion: v1
items:
- apiVersion: mlops.seldon.io/v1alpha1
  kind: Model
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"Model"}
    creationTimestamp: "2026-05-01T10:00:00Z"
    finalizers: [seldon.model.finalizer]
    name: iris
    resourceVersion: "81"
    uid: 5d2c
  spec: {storageUri: "s3://models/iris", requirements: [sklearn], preloaded: false}
  status:
    conditions: [{status: "True", type: Ready}]
kind: List
metadata: {resourceVersion: ""}
"""


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(f"---\n# nothing\n---\n{IRIS}---\n...\n", id="empty documents"),
        pytest.param(b"\xef\xbb\xbf" + IRIS.replace("\n", "\r\n").encode(), id="Notepad"),
        pytest.param(IRIS.encode("utf-16"), id="PowerShell"),
        pytest.param(AS_JSON, id="JSON"),
        pytest.param(f"[{AS_JSON}]", id="an array"),
        pytest.param(f'{{"items": [{AS_JSON}]}}', id="items"),
        pytest.param(KUBECTL, id="kubectl"),
        pytest.param(IRIS.replace("  req", "  <<: [{storageUri: x, replicas: 1}, {replicas: 2}]\n  req"), id="merge"),
    ],
)
def test_a_manifest_means_the_same_however_it_was_saved(saved):
    assert definition(saved) == definition(IRIS)


def test_json_may_escape_any_character():
    labels = {"mood": "\N{GRINNING FACE} \\ud83d\\ude00"}
    text = json.dumps(AS_DICT | {"metadata": {"name": "iris", "labels": labels}})
    assert definition(text).model.meta.kubernetesMeta.labels == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (iris_with("replcas: 2"), "m.yaml:8: spec.replcas is not a field that Roost serves; did you mean 'replicas'?"),
        (IRIS.replace("storageUri", "storageURI"), "m.yaml:6: spec.storageURI is not a field"),
        (iris_with("replicas: two"), "m.yaml:8: spec.replicas must be a whole number from 0 to 10000, not 'two'"),
        (iris_with("replicas: -1"), "m.yaml:8: spec.replicas must be a whole number"),
        (iris_with("replicas: 010"), "m.yaml:8: spec.replicas '010' is octal"),
        (iris_with("memory: 2GB"), "m.yaml:8: spec.memory '2GB' is not a quantity: write 2Gi"),
        (iris_with("memory: 2Pi"), "m.yaml:8: spec.memory '2Pi' is past the limit"),
        (iris_with("parameters:\n- name: a\n- value: b"), "m.yaml:10: spec.parameters[1].name is required"),
        (iris_with("requirements: []"), "m.yaml:8: 'requirements' is given twice, first on line 7"),
        (iris_with("dedicated: true"), "m.yaml:8: spec.dedicated is not supported"),
        (iris_with("server: !Ref pool"), "m.yaml:8: the YAML tag '!Ref' is not supported"),
        (iris_with("server: {{ .Values.server }}"), "m.yaml:8: a key must be text; is this a template"),
        (IRIS.replace("[sklearn]", "sklearn"), "m.yaml:7: spec.requirements must be a list, not 'sklearn'"),
        (IRIS.replace("name: iris", "name: Iris_2"), "m.yaml:4: metadata.name 'Iris_2' must be lower-case"),
        (IRIS.replace("  storageUri: s3://models/iris\n", ""), "m.yaml:5: spec.storageUri is required"),
        (IRIS.replace("v1alpha1", "v2"), "m.yaml:1: apiVersion must be mlops.seldon.io/v1alpha1"),
        (IRIS.replace("Model", "model"), "m.yaml:2: kind 'model' is not one that Roost serves; did you mean 'Model'?"),
        (IRIS + "---\nkind: Secret\ndata: {}", "m.yaml:9: kind 'Secret' is not one that Roost serves"),
        (IRIS + IRIS, "put a line of --- between documents"),
        (f"{IRIS}---\n{IRIS}", "m.yaml:9: model/iris is already defined at m.yaml:1"),
        (IRIS.replace("  name", "\tname"), "indent with spaces, not tabs"),
        (IRIS.replace("[sklearn]", "[sklearn"), "m.yaml:8: is not valid YAML or JSON"),
        (IRIS.encode() + b"# caf\xe9 \n", "m.yaml:8: is not UTF-8 text"),
        (f"```yaml\n{IRIS}```", "remove the Markdown fence"),
        (IRIS.replace("  name", "\xa0\xa0name"), "m.yaml:4: '\\xa0\\xa0name' is not a key; replace the non-breaking"),
        (IRIS.replace("kind: ", "kind:\xa0"), "replace the non-breaking space with an ordinary one"),
        (IRIS.replace("storageUri: ", "storageUri:\xa0"), "replace the non-breaking space with an ordinary one"),
        (IRIS.replace("name: ", "name:\xa0"), "replace the non-breaking space with an ordinary one"),
        ('{\n\xa0"kind": "Model"}', "replace the non-breaking space with an ordinary one"),
        (f"// The first model\n{IRIS}", "a comment starts with #, not //"),
        (f"{IRIS}  // replicas: 2", "m.yaml:8: '// replicas' is not a key; a comment starts with #, not //"),
        ('{\n  // The first model\n  "kind": "Model"\n}', "a comment starts with #, not //"),
        ('{\n  "kind": "Model", // or Job\n  "spec": {}\n}', "a comment starts with #, not //"),
        ("just words", "m.yaml:1: the document must be a mapping"),
        ("# nothing\n", "m.yaml: nothing to apply"),
        (other("Experiment", "{candidates: [{name: a}]}"), "m.yaml:4: spec.candidates[0].weight is required"),
        (other("Experiment", "{resourceType: pipeline}"), "Roost does not serve pipelines"),
    ],
    ids=lambda value: value[-50:] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_reported_with_its_file_line_and_field(text, message):
    with pytest.raises(ManifestError) as raised:
        read(text)
    assert message in str(raised.value)


def test_an_ordinary_server_applies_and_what_has_no_effect_is_named():
    manifests = read(other("Server", "{serverConfig: mlserver, replicas: 2, podSpec: {containers: []}}"))
    server = manifests.objects[0].definition.server
    assert server.expectedReplicas == 2
    assert [warning.split(" has no effect")[0] for warning in manifests.warnings] == [
        "m.yaml:4: spec.serverConfig",
        "m.yaml:4: spec.podSpec",
    ]


def test_a_warning_is_given_once_however_many_objects_earn_it():
    text = "---\n".join(iris_with("logger: {}").replace("name: iris", f"name: m{n}") for n in range(3))
    assert read(text).warnings == [
        "m.yaml:8: spec.logger has no effect: Roost does not log payloads (and in 2 more places)"
    ]


@pytest.mark.parametrize(
    ("uri", "meant"),
    [
        ("iris", "{root}/deploy/iris"),
        ("./../models/iris/", "{root}/models/iris"),
        ("runs/12:30", "{root}/deploy/runs/12:30"),
        ("/srv/iris", "/srv/iris"),
        ("file:///srv/iris", "file:///srv/iris"),
    ],
)
def test_a_relative_uri_is_beside_the_manifest(tmp_path, monkeypatch, uri, meant):
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/m.yaml").write_text(IRIS.replace("s3://models/iris", uri))
    monkeypatch.chdir(tmp_path)
    [manifest] = read_manifests("deploy/m.yaml").objects
    assert manifest.definition.model.modelSpec.uri == meant.format(root=tmp_path.resolve())


def test_a_folder_is_its_manifests_and_not_the_artifacts_below_it(tmp_path):
    (tmp_path / "iris").mkdir()
    files = {"b.yml": IRIS, "a.YAML": other("Server", "{}"), ".#b.yml": "[", "notes.md": "[", "iris/model.json": "["}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [each.label for each in read_manifests(tmp_path).objects] == ["server/a", "model/iris"]


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(ManifestError, match=r"cannot read .*absent\.yaml: No such file"):
        read_manifests(tmp_path / "absent.yaml")
    with pytest.raises(ManifestError, match=r"holds no \.yaml"):
        read_manifests(tmp_path)
