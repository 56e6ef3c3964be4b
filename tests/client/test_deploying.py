"""Uploads, pruning and exit codes, as a laptop or a CI job meets them."""

import json
import os
import pty
import subprocess

import pytest

import roost
from roost.labels import Selector
from roost_common import limits
from tests.support.processes import ROOST, free_port

HEAD = "apiVersion: mlops.seldon.io/v1alpha1\nkind: Model\nmetadata: {name: %s}\nspec:\n  storageUri: %s\n---\n"


def manifest_file(folder, **uris):
    (folder / "m.yaml").write_text("".join(HEAD % each for each in uris.items()))
    return folder / "m.yaml"


def owned(manifest, namespace=None, **labels):
    manifest["metadata"] |= {"labels": labels, "namespace": namespace}
    return manifest


def names(cluster, kind="model"):
    return [each.name for each in cluster.client.get(kind) if not getattr(each, "deleted", False)]


def test_an_artifact_is_sent_once_however_many_name_it_and_again_only_when_it_changes(cluster, tmp_path):
    (tmp_path / "weights.bin").write_bytes(os.urandom(3_000_000))
    manifests = roost.read_manifests(manifest_file(tmp_path, a="weights.bin", b="./weights.bin"))

    def apply(**settings):
        sent = [roost.UploadProgress(0, 0)]
        results = cluster.client.apply(manifests, uploading=sent.append, **settings)
        assert sent[-1].sent == sent[-1].total
        return {each.change for each in results}, sent[-1].total // 1_000_000

    assert apply(dry_run=True) == ({"created"}, 0)
    assert apply() == ({"created"}, 3)
    assert apply() == ({"unchanged"}, 0)
    assert cluster.client.model("a").uri == cluster.client.model("b").uri
    assert cluster.client.apply(cluster.client.model("a").manifest())[0].change == "unchanged"
    (tmp_path / "weights.bin").write_bytes(os.urandom(1_000_000))
    assert apply() == ({"changed"}, 1)
    assert "apply its manifest again" in cluster.ok("refresh", "a")


@pytest.mark.parametrize(
    ("uri", "cause"),
    [("absent", "which does not exist"), ("empty", "a folder with no files"), ("huge", "past the limit of 1 GiB")],
)
def test_an_artifact_that_cannot_be_sent_is_traced_to_its_line(cluster, tmp_path, uri, cause):
    (tmp_path / "empty/__pycache__").mkdir(parents=True)
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(limits.UPLOAD_BYTES)
    with pytest.raises(roost.ManifestError, match=rf"m\.yaml:11: spec\.storageUri .*/{uri}, .*{cause}"):
        cluster.client.apply(manifest_file(tmp_path, good="/m", bad=uri))
    assert cluster.client.models() == []


def test_a_file_that_changes_during_its_upload_is_not_applied(cluster, tmp_path):
    file = tmp_path / "weights.bin"
    file.write_bytes(os.urandom(3_000_000))
    with pytest.raises(roost.ManifestError, match=r"m\.yaml:5: .*weights.bin, which changed while"):
        cluster.client.apply(
            manifest_file(tmp_path, a=file.name), uploading=lambda _: file.write_bytes(bytes(3_000_000))
        )
    assert cluster.client.models() == []


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(cluster, tmp_path):
    (tmp_path / "weights.bin").write_bytes(os.urandom(3 * 2**20))
    screen, terminal = pty.openpty()
    command = [ROOST, "apply", "-f", manifest_file(tmp_path, a="weights.bin")]
    output = subprocess.check_output(command, stderr=terminal, env=cluster.scheduler.client_env | {"TERM": "xterm"})
    assert output == b"model/a created\n"
    assert b"uploading" in os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)


def test_a_prune_takes_only_what_is_selected_dropped_and_in_the_manifests_namespaces(cluster, tmp_path):
    kept = owned(cluster.model("kept"), team="a")
    cluster.client.apply(
        kept,
        owned(cluster.model("dropped"), "default", team="a"),
        owned(cluster.job("dropped", "true", suspend=True), team="a"),
        owned(cluster.model("elsewhere"), "prod", team="a"),
        owned(cluster.model("theirs"), team="b"),
    )
    planned = cluster.client.prune(kept, selector="team=a", dry_run=True)
    assert [each.label for each in planned] == ["model/dropped", "job/dropped"]

    output = cluster.ok("apply", "-f", "-", "--prune", "-l", "team=a", "--wait", stdin=json.dumps(kept))
    assert "model/dropped pruned\njob/dropped pruned\n" in output
    assert (names(cluster), names(cluster, "job")) == (["elsewhere", "kept", "theirs"], [])
    assert [each.name for each in cluster.client.get("models", selector="team=b")] == ["theirs"]


@pytest.mark.slow
def test_a_manifest_that_was_moved_to_a_subfolder_is_not_pruned(cluster, tmp_path):
    (tmp_path / "tidied").mkdir()
    for file, name in (("top.json", "top"), ("tidied/moved.json", "moved")):
        (tmp_path / file).write_text(json.dumps(owned(cluster.model(name), team="a")))
    cluster.client.apply(tmp_path, tmp_path / "tidied")
    with pytest.raises(roost.InvalidRequest, match=r"moved\.json is in a folder that was not read"):
        cluster.client.prune(tmp_path, selector="team=a")
    assert cluster.client.prune(tmp_path, tmp_path / "tidied", selector="team=a") == []
    assert names(cluster) == ["moved", "top"]


@pytest.mark.slow
def test_nothing_is_pruned_unless_all_went_well_and_the_exit_code_says_what_did_not(cluster, tmp_path):
    cluster.client.apply(owned(cluster.model("precious"), team="a"))
    fine, giant, wrong = (
        json.dumps(owned(cluster.model("new", **spec), team="a"))
        for spec in ({}, {"memory": "9Gi"}, {"minReplicas": 3, "replicas": 1})
    )
    failing = json.dumps(owned(cluster.job("new", "exit 1", restartPolicy="Never"), team="a"))
    for arguments, stdin, code in [
        (["-f", tmp_path, "-l", "team=a"], "", 2),
        (["-f", tmp_path / "absent", "-l", "team=a"], "", 2),
        (["-f", "-", "-l", "team=a"], "# nothing", 2),
        (["-f", "-"], fine, 2),
        (["-f", "-", "-l", ""], fine, 2),
        (["-f", "-", "-l", "team!=b"], fine, 2),
        (["-f", "-", "-l", "team=a"], wrong, 2),
        (["-f", "-", "-l", "team=a", "--dry-run"], fine, 0),
        (["-f", "-", "-l", "team=a", "--scheduler", f"127.0.0.1:{free_port()}"], fine, 4),
    ]:
        assert cluster.run("apply", "--prune", *arguments, stdin=stdin)[0] == code, arguments
        assert names(cluster) == ["precious"]
    prune = ("apply", "-f", "-", "--prune", "-l", "team=a", "--wait")
    assert cluster.run(*prune, "--timeout", "1s", stdin=giant)[0] == 3
    assert cluster.run(*prune, stdin=failing)[0] == 1
    assert "precious" in names(cluster)


def test_manifests_delete_their_objects_and_never_those_of_another_namespace(cluster):
    ours, theirs = cluster.model("ours", storageUri="never/trained"), cluster.model("shared-name")
    cluster.client.apply(cluster.model("ours"), owned(cluster.model("shared-name"), "prod"))
    with pytest.raises(roost.ManifestError, match="model/shared-name is in namespace prod, not default"):
        cluster.client.delete_manifests(ours, theirs)
    with pytest.raises(roost.NotFound, match="there is no model/unheard-of"):
        cluster.client.delete_manifests(cluster.model("unheard-of"))
    assert len(cluster.client.delete_manifests(ours, dry_run=True)) == 1
    assert names(cluster) == ["ours", "shared-name"]

    output = cluster.ok("delete", "-f", "-", "--wait", stdin=json.dumps([ours, cluster.job("expired", "true")]))
    assert output.startswith("job/expired already gone\nmodel/ours deleted\n")
    assert names(cluster) == ["shared-name"]


@pytest.mark.slow
def test_status_puts_what_waits_first_and_a_wide_table_says_more(cluster):
    cluster.client.wait(cluster.client.apply(owned(cluster.model("fine"), "prod", team="a")))
    cluster.client.apply(*(cluster.model(f"giant-{index}", memory="9Gi") for index in range(30)))
    cluster.client.apply(cluster.model("odd", requirements=["tpu"]))
    lines = cluster.ok("status").splitlines()
    assert lines[0] == "model/giant-0 (and 29 others) is ScheduleFailed"
    assert "need 9 GiB" in lines[1]
    assert lines[2] == "model/odd is ScheduleFailed"
    assert "32 models: 31 ScheduleFailed, 1 ModelAvailable" in lines
    assert len(lines) <= 24
    _, row = cluster.ok("get", "models", "-l", "team", "-o", "wide").splitlines()
    assert row.split()[-3:] == ["/models/a", "prod", "team=a"]


def test_selectors_are_read_as_kubernetes_reads_them():
    labels = {"team": "a", "example.com/tier": ""}
    matching = ["team=a", " team == a ", "team", "!x", "x!=a", "team in (b, a),x notin (a)", "example.com/tier="]
    others = ["team=b", "team!=a", "x", "!team", "team=a,x=b", "team notin (a)", "x in (a)"]
    assert [text for text in matching + others if Selector(text).matches(labels)] == matching
    for text in ["", " ", ",", "team=a,", "=a", "team a", "team in ()", "team=a=b"]:
        with pytest.raises(roost.InvalidRequest, match="is not a label selector"):
            Selector(text)
