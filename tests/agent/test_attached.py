import pytest

from tests.agent.driving import Scheduler
from tests.support.agents import START_PATIENCE, AgentProcess, PlainMLServer
from tests.support.models import python_model
from tests.support.processes import RoostProcess, free_port
from tests.support.waiting import until


@pytest.fixture
def scheduler(tmp_path):
    with Scheduler(tmp_path) as scheduler:
        yield scheduler


@pytest.mark.parametrize("workers", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_a_plain_mlserver_and_its_agent_each_outlast_the_other(scheduler, tmp_path, workers):
    loads = tmp_path / "loads"
    count_load = f"with open({str(loads)!r}, 'a') as loads: loads.write('x')"
    models = {f"times-{n}": python_model(tmp_path / str(n), n, count_load) for n in (3, 5, 7)}

    def all_answer():
        return all(agent.predict(name) == pytest.approx(model.expected) for name, model in models.items())

    with (
        PlainMLServer(tmp_path / "pool-0", {"MLSERVER_PARALLEL_WORKERS": workers}) as server,
        AgentProcess(scheduler, tmp_path, *server.flags) as agent,
    ):
        for name, model in models.items():
            scheduler.serve(name, model)
        assert all_answer()

        agent.kill()
        assert all_answer()
        loads_before, folder = loads.read_text(), agent.work_dir / "models"
        scheduler.delete("times-7")
        del models["times-7"]
        (folder / "times-7_1/.assignment").unlink()
        (folder / "mine_1").mkdir()
        agent.start()
        scheduler.reaches("times-3", "ModelAvailable")
        assert agent.artifacts() == ["mine_1", "times-3_1", "times-5_1"]
        assert agent.predict("times-7") is None
        assert loads.read_text() == loads_before

        server.kill()
        until(lambda: not scheduler.statuses()["times-3"].state.availableReplicas, "the loss is reported")
        server.start()
        until(all_answer, "the models return", START_PATIENCE)


@pytest.mark.slow
def test_an_agent_leaves_the_scheduler_while_roosts_own_mlserver_is_away(scheduler, tmp_path):
    address, model = f"127.0.0.1:{free_port()}", python_model(tmp_path / "model")
    free_port()  # The next one up is for gRPC.
    with (
        RoostProcess(
            "mlserver", "--work-dir", tmp_path / "pool-0", "--listen", address, log=tmp_path / "log"
        ) as server,
        AgentProcess(scheduler, tmp_path, "--attach", address) as agent,
    ):
        scheduler.serve("iris", model)
        server.kill()
        until(lambda: not scheduler.replicas(), "the replica leaves")
        server.start()
        scheduler.reaches("iris", "ModelAvailable")
        assert agent.predict("iris") == pytest.approx(model.expected)
