import pytest

from roost_agent.reconciler import (
    AlreadyHeldError,
    Assignment,
    CopyId,
    Death,
    Load,
    Reconciler,
    Report,
    Residence,
    State,
    Unload,
)

IRIS, WINE = CopyId("iris", 1), CopyId("wine", 1)


def holding(loaded=(), loading=()):
    reconciler = Reconciler()
    for copy in (*loaded, *loading):
        reconciler.assign(Assignment(copy, 1, None))
    for copy in loaded:
        reconciler.loaded(copy)
    reconciler.take_work()
    reconciler.take_reports()
    return reconciler


def endings(reconciler):
    """Lets every unload succeed, and gives the state that each copy is then reported in."""
    for work in reconciler.take_work():
        if isinstance(work, Unload):
            reconciler.unloaded(work.copy)
    return {report.copy: report.state for report in reconciler.take_reports()}


def test_an_assignment_is_loaded_and_only_its_newest_state_is_reported():
    reconciler, assignment = Reconciler(), Assignment(IRIS, 7, "spec")
    reconciler.assign(assignment)
    assert reconciler.take_work() == [Load(assignment)]
    reconciler.progressed(IRIS)
    reconciler.loaded(IRIS)
    reconciler.progressed(IRIS)
    assert reconciler.take_reports() == [Report(IRIS, 7, State.LOADED)]


def test_a_failure_is_reported_only_once_nothing_of_the_copy_is_left():
    reconciler = holding(loading=[IRIS])
    reconciler.load_failed(IRIS, "corrupt")
    assert (reconciler.take_work(), reconciler.take_reports()) == ([Unload(IRIS)], [])
    reconciler.unloaded(IRIS)
    assert reconciler.take_reports() == [Report(IRIS, 1, State.FAILED, "corrupt")]
    assert reconciler.hello() == []


def test_a_failure_is_still_reported_if_clearing_up_fails_too():
    reconciler = holding(loading=[IRIS])
    reconciler.load_failed(IRIS, "corrupt")
    reconciler.unload_failed(IRIS, "busy")
    assert reconciler.take_reports() == [Report(IRIS, 1, State.FAILED, "corrupt")]


def test_a_load_that_finishes_after_its_removal_revives_nothing():
    reconciler = holding(loading=[IRIS])
    reconciler.remove(IRIS, 2)
    reconciler.loaded(IRIS)
    assert reconciler.take_reports() == []
    assert endings(reconciler) == {IRIS: State.UNLOADED}


def test_a_removal_that_crosses_a_failure_gets_its_own_answer():
    reconciler = holding(loading=[IRIS])
    reconciler.load_failed(IRIS, "corrupt")
    reconciler.remove(IRIS, 2)
    assert reconciler.take_work() == [Unload(IRIS)]
    reconciler.unloaded(IRIS)
    assert reconciler.take_reports() == [Report(IRIS, 2, State.UNLOADED)]


def test_the_removal_of_an_unknown_copy_is_confirmed():
    reconciler = Reconciler()
    reconciler.remove(IRIS, 3)
    assert (reconciler.take_work(), reconciler.take_reports()) == ([], [Report(IRIS, 3, State.UNLOADED)])


def test_a_failed_unload_waits_for_the_next_removal():
    reconciler = holding(loaded=[IRIS])
    reconciler.remove(IRIS, 2)
    reconciler.take_work()
    reconciler.unload_failed(IRIS, "busy")
    assert (reconciler.take_work(), reconciler.take_reports()) == ([], [Report(IRIS, 2, State.UNLOAD_FAILED, "busy")])
    reconciler.remove(IRIS, 3)
    assert endings(reconciler) == {IRIS: State.UNLOADED}


def test_a_hello_stands_in_for_the_reports_not_yet_sent():
    reconciler = holding(loading=[IRIS, WINE])
    reconciler.loaded(IRIS)
    reconciler.remove(WINE, 2)
    assert {held.copy: state for held, state in reconciler.hello()} == {IRIS: State.LOADED, WINE: State.UNLOADING}
    assert reconciler.take_reports() == []


def test_an_assignment_of_a_held_copy_is_refused():
    with pytest.raises(AlreadyHeldError):
        holding(loaded=[IRIS]).assign(Assignment(IRIS, 2, None))


def test_a_death_loses_what_was_loaded_and_lets_loads_go_on():
    reconciler = holding(loaded=[IRIS], loading=[WINE])
    reconciler.server_died(Death("went away"))
    assert endings(reconciler) == {IRIS: State.LOST}
    reconciler.loaded(WINE)
    assert endings(reconciler) == {WINE: State.LOADED}


def test_the_culprit_of_a_death_fails_alone():
    reconciler = holding(loaded=[IRIS, WINE])
    reconciler.server_died(Death("was killed by SIGSEGV", culprit=WINE))
    assert endings(reconciler) == {IRIS: State.LOST, WINE: State.FAILED}


def test_the_end_of_a_copys_own_process_loses_that_copy_alone():
    reconciler = holding(loaded=[IRIS, WINE])
    reconciler.server_died(Death("lost a model's process", only=WINE))
    assert endings(reconciler) == {WINE: State.LOST}


def test_a_suspect_fails_at_the_second_death():
    reconciler, death = holding(loading=[IRIS, WINE]), Death("was killed by SIGKILL", suspects=frozenset([WINE]))
    reconciler.server_died(death)
    assert endings(reconciler) == {}
    reconciler.server_died(death)
    assert endings(reconciler) == {WINE: State.FAILED}


def test_a_copy_that_was_removed_comes_back_under_no_suspicion():
    reconciler, death = holding(loading=[WINE]), Death("was killed by SIGKILL", suspects=frozenset([WINE]))
    reconciler.server_died(death)
    reconciler.remove(WINE, 2)
    assert endings(reconciler) == {WINE: State.UNLOADED}
    reconciler.assign(Assignment(WINE, 3, None))
    reconciler.loaded(WINE)
    reconciler.server_died(death)
    assert endings(reconciler) == {WINE: State.LOST}


def test_a_copy_that_needs_room_is_cached_before_its_estimate_is_reported():
    reconciler = holding(loading=[IRIS])
    reconciler.needs_room(IRIS, 500)
    assert (reconciler.take_work(), reconciler.take_reports()) == ([Unload(IRIS, cache=True)], [])
    reconciler.unloaded(IRIS)
    assert reconciler.take_reports() == [Report(IRIS, 1, State.NEEDS_ROOM, residence=Residence(500))]


def test_where_a_copy_serves_and_what_it_takes_are_kept_for_the_next_hello():
    reconciler, residence = holding(loading=[IRIS]), Residence(500, 30000, 30001)
    reconciler.loaded(IRIS, residence)
    assert reconciler.take_reports() == [Report(IRIS, 1, State.LOADED, residence=residence)]
    assert reconciler.residence(IRIS) == residence


def test_neither_a_failed_copy_nor_one_deleted_on_its_way_to_sleep_is_cached():
    reconciler = holding(loaded=[IRIS], loading=[WINE])
    reconciler.load_failed(WINE, "corrupt")
    for copy in (IRIS, WINE):
        reconciler.remove(copy, 2, cache=True)
    assert (reconciler.is_to_be_cached(IRIS), reconciler.is_to_be_cached(WINE)) == (True, False)
    reconciler.remove(IRIS, 3)
    assert not reconciler.is_to_be_cached(IRIS)


def test_a_server_takes_only_the_copies_on_its_own_gpus_with_it():
    reconciler = holding(loaded=[IRIS])
    reconciler.recover(Assignment(WINE, 1, None, gpus=(0,)), loaded=True)
    reconciler.server_died(Death("was killed", gpus=(0,)))
    assert endings(reconciler) == {WINE: State.LOST}
