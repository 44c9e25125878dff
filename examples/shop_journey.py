"""The journey of shop-login.yaml as a script. It needs examples/shop-api.yaml to be running."""

from signallab import User


async def setup(user: User) -> None:
    user.http.base_url = user.params.get("base", "http://127.0.0.1:8090")
    login = {"name": user.row["name"], "password": user.secret("PASSWORD")}
    answer = await user.http.post("/login", json=login, name="login")
    user.http.headers["Authorization"] = f"Bearer {answer.json()['token']}"


async def journey(user: User) -> None:
    with user.timed("checkout"):
        found = await user.http.get("/items", name="browse")
        item = user.random.choice(found.json()["items"])
        order = {"item": item["id"], "city": user.row["city"]}
        answer = await user.http.post("/orders", json=order, name="order")
        assert answer.status_code == 201
    await user.sleep(user.random.uniform(0.1, 0.2))
