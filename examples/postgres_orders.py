"""A load on PostgreSQL. Each user has a connection and a temporary table of its own."""

import asyncpg

from signallab import User


async def setup(user: User) -> None:
    user.db = None
    with user.timed("connect"):
        user.db = await asyncpg.connect(user.params["dsn"])
        await user.db.execute("CREATE TEMPORARY TABLE orders (id serial PRIMARY KEY, item int)")


async def journey(user: User) -> None:
    item = user.random.randrange(100)
    with user.timed("insert"):
        order = await user.db.fetchval("INSERT INTO orders (item) VALUES ($1) RETURNING id", item)
    with user.timed("select"):
        assert await user.db.fetchval("SELECT item FROM orders WHERE id = $1", order) == item


async def teardown(user: User) -> None:
    if user.db:
        await user.db.close()
