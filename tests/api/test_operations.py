"""What an operator does beside applying and deleting: cordon, drain, scale, roll back, explain, read events."""

from roost_proto import control_pb2
from roost_proto import scheduler_pb2 as pb
from tests.api.cluster import experiment, fresh, model, refusal, state_of
from tests.support.scripted import GIB, MIB
from tests.support.waiting import eventually

Change = control_pb2.Applied


async def test_a_dry_run_answers_as_the_real_request_does_and_changes_nothing(cluster, iris):
    same, scaled = model(fresh("same")), fresh("scaled")
    await cluster.apply(model(iris), same, model(scaled))
    batch = [model(iris, "/models/second"), same, model(scaled, replicas=2), model(fresh("new"))]
    batch += [pb.ServerNotify(name=cluster.pool, expectedReplicas=1), experiment("trial", {iris: 1})]
    before = await cluster.everything()

    rehearsed = await cluster.apply(*batch, dry_run=True)
    assert await cluster.everything() == before
    assert rehearsed == await cluster.apply(*batch)
    assert [(result.change, result.version) for result in rehearsed] == [
        (Change.CHANGED, 2),
        (Change.UNCHANGED, 1),
        (Change.CHANGED, 1),
        (Change.CREATED, 1),
        (Change.CREATED, 0),
        (Change.CREATED, 0),
    ]


async def test_a_definition_read_from_a_status_applies_as_unchanged(cluster, iris):
    meta = {"kubernetesMeta": {"namespace": "team", "labels": {"a": "b", "c": ""}, "annotations": {"x": "é\n"}}}
    parameters = [{"name": "threshold", "value": "0.5"}]
    await cluster.apply(model(iris, meta=meta, parameters=parameters, deployment={"canary": {"steps": [5]}}))
    [result] = await cluster.apply((await cluster.newest(iris)).modelDefn)
    assert result.change == Change.UNCHANGED


async def test_a_cordoned_replica_keeps_its_copies_and_takes_no_more(cluster, iris):
    agent, later = await cluster.connect(), fresh("later")
    await cluster.serve(model(iris))
    await cluster.control.Cordon(cluster.selector(0))
    await cluster.apply(model(later))
    assert "cordoned" in (await cluster.reaches(later, "ScheduleFailed")).state.reason
    await cluster.control.Uncordon(cluster.selector(0))
    await cluster.reaches(later, "ModelAvailable")
    assert not agent.told("unload")


async def test_a_cordon_of_a_server_covers_replicas_that_join_later(cluster, iris):
    await cluster.connect(0)
    await cluster.control.Cordon(cluster.selector())
    await cluster.connect(1)
    await cluster.apply(model(iris))
    assert "2 of 2 replicas are cordoned" in (await cluster.reaches(iris, "ScheduleFailed")).state.reason
    code, message = await refusal(cluster.control.Uncordon(cluster.selector(1)))
    assert code == "FAILED_PRECONDITION"
    assert "uncordon the server" in message


async def test_a_drain_names_what_cannot_move_and_goes_on_without_its_caller(cluster, iris):
    old = await cluster.connect(0)
    await cluster.serve(model(iris))
    call = cluster.control.Drain(cluster.selector(0))
    progress = await call.read()
    assert progress.copies_left == 1
    assert "draining" in progress.stranded[iris]
    call.cancel()
    assert not old.told("unload")

    new = await cluster.connect(1)
    await eventually(lambda: new.versions(iris) and not old.copies, "the model moves")
    assert [progress.copies_left for progress in await cluster.drain(0)][-1] == 0


async def test_an_uncordon_calls_a_drain_off(cluster, iris):
    await cluster.connect()
    await cluster.serve(model(iris))
    draining = cluster.control.Drain(cluster.selector(0))
    await draining.read()
    await cluster.control.Uncordon(cluster.selector(0))

    async def read_to_the_end():
        while await draining.read():
            pass

    code, message = await refusal(read_to_the_end())
    assert code == "FAILED_PRECONDITION"
    assert "called off" in message


async def test_a_drained_server_hands_every_copy_to_another_before_it_gives_one_up(cluster, iris):
    old = [await cluster.connect(replica) for replica in range(2)]
    await cluster.serve(model(iris, replicas=2))
    other = fresh("other")
    new = [await cluster.connect(replica, server=other) for replica in range(2)]
    for agent in new:
        agent.stalls = {"load"}
    draining = cluster.spawn(cluster.drain())
    await eventually(lambda: all(agent.stalled for agent in new), "both replacements are loading")
    assert all(agent.copies for agent in old)
    for agent in new:
        await agent.resume()
    await draining
    assert (await cluster.reaches(iris, "ModelAvailable", 2)).serverName == other


async def test_scaling_makes_no_new_version_and_moves_no_copy(cluster, iris):
    agents = [await cluster.connect(replica) for replica in range(3)]
    await cluster.serve(model(iris))
    for replicas in (3, 2):
        assert (await cluster.scale(iris, replicas)).version == 1
        await cluster.reaches(iris, "ModelAvailable", replicas)
    assert sum(len(agent.told("load")) for agent in agents) == 3
    await cluster.scale(iris, 0)
    await cluster.reaches(iris, "ModelScaledDown", 0)
    await eventually(lambda: not any(agent.copies for agent in agents), "every copy is unloaded")


async def test_scaling_beyond_what_fits_keeps_what_serves(cluster, iris):
    agent = await cluster.connect()
    await cluster.serve(model(iris))
    await cluster.scale(iris, 3)
    version = await cluster.reaches(iris, "ScheduleFailed", 1)
    assert "need 3, 1 is connected" in version.state.reason
    assert version.trafficPercent == 100
    assert not agent.told("unload")


async def test_a_rollback_returns_to_the_last_spec_that_served(cluster, iris):
    agent = await cluster.connect()
    agent.failures["/models/bad"] = "bad magic number"

    async def roll_back():
        await cluster.control.Rollback(control_pb2.RollbackRequest(model=iris))
        version = await cluster.rolled_out(iris)
        return version.version, version.modelDefn.modelSpec.uri

    await cluster.serve(model(iris))
    assert await refusal(roll_back()) == ("FAILED_PRECONDITION", f"{iris} has no earlier version that served")
    await cluster.serve(model(iris, "/models/second"))
    await cluster.apply(model(iris, "/models/bad"))
    await cluster.reaches(iris, "ModelFailed")
    assert await roll_back() == (4, "/models/second")
    assert await roll_back() == (5, "/models/first")


async def test_explain_gives_each_servers_and_each_replicas_reason(cluster, iris):
    await cluster.connect(0, server="small", memory=GIB, capabilities=["xgboost"])
    await cluster.connect(0, server="plain", memory=8 * GIB)
    await cluster.apply(pb.ServerNotify(name="empty", expectedReplicas=2))
    await cluster.apply(model(iris, requirements=["xgboost"], memoryBytes=1536 * MIB))
    reason = (await cluster.reaches(iris, "ScheduleFailed")).state.reason

    fits = {fit.server: fit for fit in (await cluster.explain(iris)).servers}
    assert not any(fit.fits for fit in fits.values())
    assert all(f"{server}: {fit.reason}" in reason for server, fit in fits.items())
    assert fits["empty"].reason == "has no replicas"
    assert fits["plain"].replicas[0].reason == "lacks capability xgboost"
    assert "need 1.5 GiB, largest 1 GiB" in fits["small"].replicas[0].reason

    await cluster.connect(1, server="small", memory=2 * GIB, capabilities=["xgboost"])
    await cluster.reaches(iris, "ModelAvailable")
    explanation = await cluster.explain(iris)
    assert [fit.server for fit in explanation.servers if fit.fits] == ["small"]
    assert [(copy.server, copy.replica) for copy in explanation.copies] == [("small", 1)]


async def test_a_subscriber_hears_when_the_reason_for_a_wait_changes(cluster, iris):
    seen = cluster.subscribe()
    await cluster.connect(0)
    await cluster.apply(model(iris, replicas=3))
    await eventually(lambda: iris in seen and "1 is connected" in seen[iris].state.reason, "the first reason")
    await cluster.connect(1)
    await eventually(lambda: "2 are connected" in seen[iris].state.reason, "the second reason", patience=5)


async def test_events_tell_one_objects_story_in_order(cluster, iris):
    agent = await cluster.connect()
    await cluster.serve(model(iris))
    await cluster.disconnect(agent)
    await cluster.delete(iris)
    events = await cluster.events("MODEL", iris)
    assert [(event.reason, event.warning) for event in events] == [
        ("Applied", False),
        ("Placed", False),
        ("ModelAvailable", False),
        ("ScheduleFailed", True),
        ("Deleted", False),
        ("ModelTerminated", False),
    ]
    assert [event.reason for event in await cluster.events("SERVER", cluster.pool)] == ["Connected", "Disconnected"]


async def test_a_watch_starts_even_when_empty_and_follows_only_the_names_asked_for(cluster, iris):
    assert not (await cluster.control.GetModels(control_pb2.GetModelsRequest(watch=True)).read()).models
    await cluster.apply(model(iris))
    watch = cluster.control.GetModels(control_pb2.GetModelsRequest(names=[iris], watch=True))
    await watch.read()
    await cluster.apply(model(fresh("other")))
    await cluster.delete(iris)
    [status] = (await watch.read()).models
    assert (status.modelName, state_of(status.versions[0])) == (iris, "ModelTerminated")


async def test_an_experiment_waits_for_its_models_says_why_and_follows_them(cluster, iris):
    rival, shadow = fresh("rival"), fresh("shadow")
    await cluster.connect()
    await cluster.serve(model(iris))
    definition = experiment("trial", {iris: 70, rival: 30}, default=iris, mirror={"name": shadow, "percent": 10})
    await cluster.api.StartExperiment(pb.StartExperimentRequest(experiment=definition))
    statuses = cluster.api.SubscribeExperimentStatus(pb.ExperimentSubscriptionRequest())

    async def next_status(wanted):
        while not wanted(status := await statuses.read()):
            pass
        return status.statusDescription

    waiting = await next_status(lambda status: not status.active)
    assert waiting == f"candidate {rival} does not exist; mirror {shadow} does not exist"
    await cluster.apply(model(rival), model(shadow))
    assert await next_status(lambda status: status.active) == ""
    await cluster.scale(rival, 0)
    assert await next_status(lambda status: not status.active) == f"candidate {rival} is not serving"
    await cluster.api.StopExperiment(pb.StopExperimentRequest(name="trial"))
    assert await next_status(lambda status: not status.HasField("experimentDefn")) == "stopped"
