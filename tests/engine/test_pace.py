import asyncio

from roost_scheduler.engine import pace


class Batches:
    def __init__(self):
        self.sizes, self.waiting = [], []
        self.pace = pace.Pace(self._run)

    def submit(self):
        self.waiting.append(reply := asyncio.Future())
        self.pace.ask_for_batch()
        return reply

    def _run(self):
        batch, self.waiting = self.waiting, []
        self.sizes.append(len(batch))
        for reply in batch:
            reply.set_result(None)
        self.pace.batch_ended(len(batch), has_more=False)


async def test_calls_that_come_one_to_a_turn_of_the_loop_share_batches():
    batches, replies = Batches(), []
    for _ in range(2000):
        replies.append(batches.submit())
        await asyncio.sleep(0)
    await asyncio.gather(*replies)
    assert len(batches.sizes) < 200


async def test_a_lone_caller_is_hardly_ever_kept_waiting(monkeypatch):
    monkeypatch.setattr(pace, "QUIET_SECONDS", 3600)
    batches, kept_waiting = Batches(), []
    schedule = batches.pace._schedule
    monkeypatch.setattr(
        batches.pace, "_schedule", lambda lingers: kept_waiting.append(lingers > 0) or schedule(lingers)
    )
    for _ in range(1000):
        await batches.submit()
    assert not any(kept_waiting[: pace.FIRST_PROMPT_BATCHES])
    assert sum(kept_waiting) < 25
