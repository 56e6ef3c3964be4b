"""Input past a limit is refused by name, by a `roost apply` that has little memory and little time."""

import resource
import subprocess

import pytest

from roost import read_manifests
from roost_common import limits
from tests.support.processes import ROOST, free_port

MODEL = (
    "apiVersion: mlops.seldon.io/v1alpha1\nkind: Model\nmetadata:\n  name: m{}\nspec:\n  storageUri: s3://models/m\n"
)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 1000))


def with_little_memory_and_time():
    resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(lambda: BOMB, "aliases expand the manifest past its limit of 32 MiB", id="alias bomb"),
        pytest.param(lambda: CHAIN, "nested deeper than the limit of 32", id="depth through aliases"),
        pytest.param(lambda: "a: &a [*a]", "names no anchor that is complete", id="a loop"),
        pytest.param(lambda: "[" * 10**7, "nested deeper than the limit of 32", id="depth"),
        pytest.param(lambda: "#" * (limits.MANIFEST_BYTES + 1), "larger than 32 MiB", id="size"),
        pytest.param(lambda: MODEL.format(0) + f"  secretName: {'x' * 10**6}", "one object is 256 KiB", id="object"),
        pytest.param(lambda: "[" + "1," * 10**7, "too many values", id="tiny values", marks=pytest.mark.slow),
        pytest.param(
            lambda: "---\n".join(map(MODEL.format, range(limits.BATCH_OBJECTS + 1))),
            "limit of 20000 objects",
            id="objects",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_input_past_a_limit_is_refused_by_name(text, message):
    result = subprocess.run(
        [ROOST, "apply", "-f", "-", "--scheduler", f"127.0.0.1:{free_port()}"],
        input=text(),
        text=True,
        capture_output=True,
        preexec_fn=with_little_memory_and_time,
    )
    [line] = result.stderr.splitlines()
    assert result.returncode == 2
    assert message in line


def test_ten_thousand_documents_are_within_the_limits(tmp_path):
    (tmp_path / "all.yaml").write_text("---\n".join(map(MODEL.format, range(10_000))))
    last = read_manifests(tmp_path / "all.yaml").objects[-1]
    assert (last.label, last.place.line) == ("model/m9999", 7 * 9999 + 1)
