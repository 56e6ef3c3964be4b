import pytest
import pytest_asyncio

from roost_scheduler.routing import gateway as gateway_module
from tests.gateway.rig import Core, Gateway, Replica

module_fixture = pytest_asyncio.fixture(scope="module", loop_scope="module")
test_fixture = pytest_asyncio.fixture(loop_scope="module")


@module_fixture
async def shared_gateway(tmp_path_factory):
    async with Core() as core, Gateway(core, tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway
        assert "envoy:" not in gateway.process.output


@test_fixture
async def gateway(shared_gateway):
    """Each test starts with an empty table."""
    core = shared_gateway.core
    await core.routed(dict.fromkeys(core.table))
    for record in (core.events, core.wakes, core.calls):
        record.clear()
    return shared_gateway


@pytest.fixture
def quick_reports(monkeypatch):
    monkeypatch.setattr(gateway_module, "REPORT_SECONDS", 0.05)


@pytest.fixture
def core(gateway):
    return gateway.core


@pytest.fixture(params=["rest", "grpc"])
def call(gateway, request):
    return getattr(gateway, request.param)


@test_fixture
async def first():
    async with Replica() as replica:
        yield replica


@test_fixture
async def second():
    async with Replica() as replica:
        yield replica
