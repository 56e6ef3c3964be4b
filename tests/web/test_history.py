from roost_scheduler.web.history import SIZES, STEP_SECONDS, STEPS, Traffic, note_size

START = 1_800_000_000


def test_reports_of_one_step_add_up_to_rates():
    traffic = Traffic()
    for second in range(STEP_SECONDS):
        traffic.add(START + second, answered=20, failed=1, queue=3)
    assert traffic.loads(START + STEP_SECONDS, 1) == [(START, 20, 1, 3)]


def test_old_traffic_does_not_come_round_again():
    traffic, lap = Traffic(), STEPS * STEP_SECONDS
    traffic.add(START, answered=50, failed=0, queue=0)
    assert not any(load.requests for load in traffic.loads(START + lap + 10))
    traffic.add(START + lap + 10, answered=5, failed=0, queue=0)
    assert [load.requests for load in traffic.loads(START + lap + 15) if load.requests] == [1]


def test_only_the_latest_changes_of_size_are_kept():
    sizes = []
    for second in range(1000):
        note_size(sizes, second, wanted=second // 2, ready=0)
    assert [time for time, _, _ in sizes] == list(range(1000 - 2 * SIZES, 1000, 2))
