"""Network namespaces that stand for machines, each with a cable to every other and none to the real one.

They have no names. Each lasts while this process holds it or something runs in it, so none can be left behind.
"""

import contextlib
import ctypes
import itertools
import os
import shutil
import subprocess

import pytest

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWNET = 0x40000000
_CURRENT = "/proc/thread-self/ns/net"


class Machine:
    def __init__(self, name, host):
        self.name, self.host = name, host
        with _coming_back():
            _check(_LIBC.unshare(_CLONE_NEWNET))
            self.handle = os.open(_CURRENT, os.O_RDONLY)

    @contextlib.contextmanager
    def inside(self):
        """Sockets that this thread opens and processes that it starts are the machine's, and stay so."""
        with _coming_back():
            _check(_LIBC.setns(self.handle, _CLONE_NEWNET))
            yield

    def run(self, *command, **options):
        with self.inside():
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def cut_off_from(self, *others):
        """Packets vanish both ways, and neither end is told."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._deaf_to(others))
            for other in others:
                stack.enter_context(other._deaf_to([self]))
            yield

    @contextlib.contextmanager
    def _deaf_to(self, others):
        hosts = ", ".join(other.host for other in others)
        chain = f"chain incoming {{ type filter hook input priority 0; ip saddr {{ {hosts} }} drop; }}"
        self.run("nft", "-f", "-", input=f"table ip partition {{\n{chain}\n}}\n")
        try:
            yield
        finally:
            self.run("nft", "delete", "table", "ip", "partition")


@contextlib.contextmanager
def network(*names):
    if missing := [program for program in ("ip", "nft") if not shutil.which(program)]:
        pytest.fail(f"{' and '.join(missing)} must be on PATH: install Debian's iproute2 and nftables", pytrace=False)
    with contextlib.ExitStack() as stack:
        machines = []
        for number, name in enumerate(names, 1):
            machines.append(machine := Machine(name, f"192.0.2.{number}"))  # A range that is for examples only.
            stack.callback(os.close, machine.handle)
            machine.run("ip", "link", "set", "lo", "up")
        for one, other in itertools.combinations(machines, 2):
            there = f"/proc/{os.getpid()}/fd/{other.handle}"
            one.run("ip", "link", "add", other.name, "type", "veth", "peer", "name", one.name, "netns", there)
        for one, other in itertools.permutations(machines, 2):
            one.run("ip", "address", "add", one.host, "peer", other.host, "dev", other.name)
            one.run("ip", "link", "set", other.name, "up")
        yield machines


@contextlib.contextmanager
def _coming_back():
    home = os.open(_CURRENT, os.O_RDONLY)
    try:
        yield
    finally:
        status = _LIBC.setns(home, _CLONE_NEWNET)
        os.close(home)
    _check(status)


def _check(status):
    if status:
        cause = os.strerror(ctypes.get_errno())
        pytest.fail(f"these tests make network namespaces, which takes root on Linux: {cause}", pytrace=False)
