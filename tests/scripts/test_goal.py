def test_a_goal_judges_a_scripts_requests_and_timed_calls(lab, shop, script):
    path = script("""
        import asyncio

        async def journey(user):
            with user.timed("call"):
                await asyncio.sleep(0.6 if user.pass_number == 1 else 0)
            await user.http.get("/echo/x", name="get")
            assert user.pass_number < 3
    """)
    goal, params = {"latency_ms": 500}, {"base": shop.url}
    load = lab.load(path, users=1, count=4, goal=goal, params=params).loads["load"]
    assert {each.step: each.goodput.met for each in load.steps} == {"call": 3, "get": 2}
    assert load.goodput.share == 62.5
