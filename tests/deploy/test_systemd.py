"""deploy/systemd, as far as it can be tried with no systemd running."""

import re
import subprocess

import pytest

from roost_agent.run import DRAIN_SECONDS
from tests.deploy.reading import DEPLOY, UNITS, known_variables, parse, unit_values
from tests.support.processes import ROOST

each_unit = pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)


def verify(folder, name, text):
    """It wants the program to exist."""
    (folder / name).write_text(text.replace("/opt/roost/bin/roost", ROOST))
    result = subprocess.run(["systemd-analyze", "verify", folder / name], capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.programs
@each_unit
def test_systemd_finds_nothing_to_say_of_a_unit(unit, tmp_path):
    assert verify(tmp_path, unit.name, unit.read_text()) == (0, "")
    assert "Restarts" in verify(tmp_path, unit.name, unit.read_text().replace("Restart=", "Restarts="))[1]


@each_unit
def test_a_units_command_parses_and_uses_tls(unit):
    variables = dict(word.split("=", 1) for word in unit_values(unit, "Environment"))
    assert {name for name in variables if name.startswith("ROOST_")} <= known_variables()
    settings = parse(unit_values(unit, "ExecStart"), variables | {"ROOST_SERVER": "pool"})
    assert settings["tls_cert"]
    assert not settings.get("plaintext")


def test_each_part_has_a_user_of_its_own():
    made = re.findall(r"^u (\S+)", (DEPLOY / "systemd/sysusers.conf").read_text(), re.MULTILINE)
    assert sorted(made) == [user for unit in UNITS for user in unit_values(unit, "User")]


@pytest.mark.parametrize("name", ["roost-agent", "roost-gateway"])
def test_what_serves_is_spared_until_the_drain_has_ended(name):
    unit = DEPLOY / f"systemd/{name}.service"
    assert unit_values(unit, "KillMode") == ["mixed"]
    assert int(*unit_values(unit, "TimeoutStopSec")) > DRAIN_SECONDS
