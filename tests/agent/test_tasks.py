import asyncio

from roost_agent.tasks import Turnstile


async def test_a_waiting_load_makes_progress_only_when_the_queue_ahead_does():
    turnstile, news = Turnstile(1, progress_seconds=0), []
    await turnstile.enter(lambda: None)
    waiting = asyncio.create_task(turnstile.enter(lambda: news.append("progress")))
    await asyncio.sleep(0)
    assert news == []
    turnstile.advance()
    assert news == ["progress"]
    turnstile.leave()
    await waiting
