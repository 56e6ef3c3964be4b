"""Every command and manifest that the docs and the help show is one that Roost understands."""

import io
import re
import shlex

import pytest
import typer.main

import roost
from roost.cli.main import app
from tests.deploy.reading import parse
from tests.local.rig import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "examples/README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
ACTING_FLAGS = ("--help", "--version", "--install-completion", "--show-completion")  # To parse one is to run it.


def blocks(language):
    text = "".join(page.read_text() for page in PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def roost_commands(script):
    """Each up to the shell's next operator or comment."""
    found = re.findall(
        r"""(?:^|\$\(|[&|;] ) *(roost (?:'[^']*'|"[^"]*"|[^\n#&|;)<>])*)""", script.replace("\\\n", ""), re.M
    )
    return list(map(shlex.split, found))


def with_subcommands(command):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from with_subcommands(each)


def problem_with(words):
    if words[-1] in ACTING_FLAGS:
        return None
    try:
        parse(words)
    except typer.TyperException as error:
        return f"{shlex.join(words)}: {error.format_message()}"
    return None


def test_every_command_in_the_docs_is_understood():
    commands = roost_commands("".join(blocks("sh")))
    assert len(commands) > 50
    assert list(filter(None, map(problem_with, commands))) == []


def test_every_help_has_examples_that_are_understood():
    for command in with_subcommands(typer.main.get_command(app)):
        examples = roost_commands(command.epilog or "")
        assert examples, command.name
        assert list(filter(None, map(problem_with, examples))) == []


@pytest.mark.parametrize("wrong", ["roost get models --wid", "roost get models -o xml", "roost token create"])
def test_a_wrong_example_would_be_noticed(wrong):
    (words,) = roost_commands(f'echo "$({wrong})"  # A comment.')
    assert problem_with(words)


def test_every_manifest_in_the_docs_is_read_with_no_warning():
    manifests = [block for block in blocks("yaml") if re.search(r"^apiVersion: (mlops|roost|kubeflow)", block)]
    assert len(manifests) >= 3
    for manifest in manifests:
        assert roost.read_manifests(io.StringIO(manifest)).warnings == []
