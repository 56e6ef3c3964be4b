import contextlib
import io
import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from roost import ManifestError, read_manifests
from roost.manifests.formats import to_manifest

names = st.sampled_from(["iris", "0", "1e3", "no", "null", "010", "a-b"])
texts = st.text(max_size=8) | st.sampled_from(["~", "<<", "1.10", "a: b", "\x85", "\ufeff", "\U0001f600"])
counts = st.integers(0, 99)
scaling = {"replicas": counts, "minReplicas": counts, "maxReplicas": counts}
SPECS = {
    "Model": st.fixed_dictionaries(
        {"storageUri": st.sampled_from(["s3://b/m", "/srv/m", "beside"])},
        optional={
            **scaling,
            "requirements": st.lists(texts, max_size=2),
            "modelType": texts,
            "memory": st.integers(0, 2**50) | st.sampled_from(["1.5Gi", "1e9"]),
            "server": names,
            "artifactVersion": counts,
            "secretName": texts,
            "parameters": st.lists(st.fixed_dictionaries({"name": names, "value": texts}), max_size=2),
            "canary": st.booleans()
            | st.fixed_dictionaries({"steps": st.lists(counts), "stepSeconds": st.floats(0, 9)}),
            "explainer": st.fixed_dictionaries({}, optional={"type": texts, "modelRef": names}),
            "autoscaling": st.booleans() | st.fixed_dictionaries({"targetQueue": st.floats(1e-9, 9)}),
            "priority": st.integers(-9, 9),
            "gpus": st.integers(1, 8),
            "gpuMemory": st.integers(0, 2**40),
            "selector": st.dictionaries(names, names),
            "spreadBy": names,
            "logger": st.just({"percent": 5}),
            "dataflow": st.fixed_dictionaries({"cleanTopicsOnDelete": st.booleans()}),
        },
    ),
    "Server": st.fixed_dictionaries({}, optional=scaling),
    "Experiment": st.fixed_dictionaries(
        {"candidates": st.lists(st.fixed_dictionaries({"name": names, "weight": counts}), max_size=3)},
        optional={
            "default": names,
            "mirror": st.fixed_dictionaries({"name": names, "percent": counts}),
            "config": st.fixed_dictionaries({"stickySessions": st.booleans()}),
        },
    ),
}
metadata = st.fixed_dictionaries(
    {"name": names}, optional={"namespace": texts, "generation": counts, "labels": st.dictionaries(texts, texts)}
)
manifests = st.one_of(
    st.fixed_dictionaries(
        {"apiVersion": st.just("mlops.seldon.io/v1alpha1"), "kind": st.just(kind), "metadata": metadata, "spec": spec}
    )
    for kind, spec in SPECS.items()
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


def read(source):
    [only] = read_manifests(source).objects
    return only.definition


def slots(value):
    """Every (container, key) in a manifest."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@settings(max_examples=80)
@given(manifests)
def test_what_is_written_reads_back_the_same(manifest):
    definition = read(manifest)
    written = to_manifest(definition)
    assert read(io.StringIO(json.dumps(written))) == definition
    assert read(io.StringIO(yaml.dump(written, Dumper=yaml.CSafeDumper))) == definition


@settings(max_examples=80)
@given(manifests, anything, st.data())
def test_any_value_in_any_field_is_read_or_refused(manifest, value, data):
    manifest = json.loads(json.dumps(manifest))
    container, key = data.draw(st.sampled_from(list(slots(manifest))))
    container[key] = value
    with contextlib.suppress(ManifestError):
        assert read(manifest).WhichOneof("definition") == manifest["kind"].lower()


@settings(max_examples=300)
@given(st.binary() | st.text("-:[]{}&*!<?|>\"'%#, \n\ta").map(str.encode))
def test_any_bytes_are_refused_with_their_place(data):
    try:
        read_manifests(io.BytesIO(data))
    except ManifestError as error:
        message = str(error)
    assert message.startswith("<stream>:")
