"""Mutual TLS on every connection, across a network that can be cut."""

import contextlib
import socket
import ssl

import httpx
import pytest

from roost_common.addresses import HostPort
from tests.network.site import Site, client
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("network"), stack)


@pytest.fixture(scope="module")
def loads(site):
    return site.deploy("iris")


def listeners(machine):
    lines = machine.run("ss", "--listening", "--tcp", "--numeric", "--no-header").splitlines()
    return [HostPort.parse(line.split()[3].replace("*", "[::]")) for line in lines]


def front_port(site):
    (port,) = [address.port for address in listeners(site.node) if not is_loopback(address)]
    return port


def is_loopback(address):
    return address._replace(host=address.host.removeprefix("::ffff:")).is_loopback


@contextlib.contextmanager
def partition(site, *machines):
    """Begins once the scheduler and the agent have each noticed, and ends once the agent is back."""
    lost, noticed = site.agent.output.count("lost the scheduler"), site.scheduler.output.count("Disconnected")
    connections = site.agent.output.count('"connected"')
    with site.control.cut_off_from(*machines):
        site.logs(site.agent, "lost the scheduler", lost + 1)
        site.logs(site.scheduler, "Disconnected", noticed + 1)
        yield
    site.logs(site.agent, '"connected"', connections + 1)


def test_an_agent_cut_off_from_the_scheduler_keeps_its_traffic(site, loads):
    with site.traffic("iris") as flows:
        flows()
        with partition(site, site.node):
            flows(100)
        site.deploy("after-one")
        flows()
    assert (site.infer("after-one").status_code, loads.read_text()) == (200, "\n")


def test_all_keeps_serving_while_the_scheduler_is_cut_off_from_both(site, loads):
    with site.traffic("iris") as flows:
        flows()
        waits = site.gateway.output.count("waiting for a scheduler")
        with partition(site, site.node, site.edge):
            site.logs(site.gateway, "waiting for a scheduler", waits + 1)
            flows()
        site.deploy("after-both")
        until(lambda: site.infer("after-both").is_success, "the gateway follows the scheduler again")
        flows()
    assert loads.read_text() == "\n"


def test_the_servers_own_ports_cannot_be_reached_from_another_machine(site, loads):
    ports = [address.port for address in listeners(site.node) if is_loopback(address)]
    assert len(ports) >= 2
    for machine in (site.edge, site.control):
        for port in ports:
            with machine.inside(), pytest.raises(ConnectionRefusedError):
                socket.create_connection((site.node.host, port), 10)


@pytest.mark.parametrize("action", ["load", "unload"])
def test_not_even_a_gateway_can_load_or_unload_through_the_one_open_port(site, loads, action):
    base = f"https://{site.node.host}:{front_port(site)}"
    with site.edge.inside(), client(site.gateway_tls) as http:
        assert http.post(f"{base}/v2/repository/models/iris_1/{action}").status_code == 403
        assert http.get(f"{base}/v2/models/iris_1/ready").status_code == 200
    assert (site.infer("iris").status_code, loads.read_text()) == (200, "\n")


def test_a_caller_cannot_go_round_the_gateway(site, loads):
    port = front_port(site)
    for scheme in ("https", "http"):
        with site.control.inside(), client(site.app) as http, pytest.raises((httpx.TransportError, ssl.SSLError)):
            http.get(f"{scheme}://{site.node.host}:{port}/v2/models/iris_1")


def test_a_front_that_dies_comes_back_and_no_model_is_loaded_again(site, loads):
    (front,) = [child for child in site.agent.children() if "--config-path" in child.cmdline()]
    front.kill()
    site.logs(site.agent, "the Envoy in front of the inference server was killed by SIGKILL")
    until(lambda: site.infer("iris").is_success, "the model serves again")
    assert loads.read_text() == "\n"
