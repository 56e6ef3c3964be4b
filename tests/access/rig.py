"""Schedulers with named tokens and certificates, and the commands that users run against them."""

import os
import subprocess

import grpc

from roost_common import authority, transport
from roost_common.addresses import HostPort
from roost_common.roles import Grant
from roost_common.tls import PLAINTEXT, Tls
from roost_proto import access_pb2, access_pb2_grpc
from roost_proto.xds import gateway_pb2
from roost_scheduler.serve import SERVICES
from tests.api.cluster import fresh
from tests.support.processes import ROOST
from tests.support.waiting import PATIENCE

XDS = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources"
_DESCRIPTORS = [*SERVICES, *access_pb2.DESCRIPTOR.services_by_name.values()]
_DESCRIPTORS += gateway_pb2.DESCRIPTOR.services_by_name.values()
METHODS = [XDS, *(f"/{service.full_name}/{method.name}" for service in _DESCRIPTORS for method in service.methods)]


def channel_to(scheduler, tls=PLAINTEXT):
    return transport.channel(HostPort.parse(scheduler.address), tls)


def create_token(scheduler, role, server="", *, name=None, tls=PLAINTEXT):
    request = access_pb2.CreateTokenRequest(name=name or fresh(role), role=role, server=server)
    with channel_to(scheduler, tls) as channel:
        return access_pb2_grpc.AccessStub(channel).CreateToken(request, metadata=_as_admin(scheduler)).secret


def revoke_token(scheduler, name):
    request = access_pb2.RevokeTokenRequest(name=name)
    with channel_to(scheduler) as channel:
        access_pb2_grpc.AccessStub(channel).RevokeToken(request, metadata=_as_admin(scheduler))


def _as_admin(scheduler):
    return transport.bearer(scheduler.token)


def verdict(channel, method, token=None, request=b"\xff"):
    """What the guard says. By default the request is no message, so a call that is let in does nothing."""
    call = channel.unary_stream(method)(request, metadata=transport.bearer(token), timeout=PATIENCE)
    try:
        next(call, None)
    except grpc.RpcError as error:
        if error.code().name in ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNAVAILABLE", "UNIMPLEMENTED"):
            return error.code().name
    call.cancel()
    return "let in"


def roost(*arguments, env=None):
    command = [ROOST, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=os.environ | (env or {}))
    assert result.returncode == 0, result.stderr
    return result.stdout


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.root = folder, authority.new_root()
        self.ca = self._save("ca", self.root)[0]

    def issue(self, name, grant=None, **details):
        pair = authority.issue(self.root, name, grant=grant and Grant.parse(grant), **details)
        return Tls(self.ca, *self._save(name, pair))

    def scheduler_flags(self, *, mutual=False, **details):
        tls = self.issue("scheduler", hosts=["127.0.0.1"], **details)
        return ["--tls-cert", tls.cert, "--tls-key", tls.key, *(["--tls-client-ca", self.ca] if mutual else [])]

    def _save(self, name, pair):
        paths = authority.paths(self.folder, name)
        for path, content in zip(paths, pair, strict=True):
            path.write_bytes(content)
        return paths
