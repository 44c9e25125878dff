"""A load on Redis. redis-outage.yaml runs it through a relay."""

from redis.asyncio import Redis

from signallab import User


async def setup(user: User) -> None:
    user.redis = Redis.from_url(f"redis://{user.params['relay']}")


async def journey(user: User) -> None:
    with user.timed("incr", timeout=0.5):
        visits = await user.redis.incr("signallab:visits")
    user.record("visits", visits)
    await user.sleep(0.01)


async def teardown(user: User) -> None:
    await user.redis.aclose()
