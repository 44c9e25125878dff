from tests.signallab.importing.conftest import imported, requests_of, warned


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


COLLECTION = {
    "info": {"name": "Shop"},
    "variable": pairs(host="https://shop.test/api", page="2", jwt="hunter1"),
    "auth": {"type": "bearer", "bearer": pairs(token="{{jwt}}")},
    "item": [
        {
            "name": "One item",
            "event": [{"listen": "test", "script": {"exec": ["pm.test()"]}}],
            "request": {
                "header": [*pairs(A="{{$guid}}"), {"key": "Off", "value": "1", "disabled": True}],
                "url": {
                    "host": ["{{host}}"],
                    "path": ["items", ":id"],
                    "query": [*pairs(page="{{page}}"), {"key": "off", "disabled": True}],
                    "variable": pairs(id="7"),
                },
            },
            "response": [
                {"name": "Gone", "code": 404},
                {"name": "Found", "code": 200, "body": '{"id": 7, "token": "hunter3"}'},
            ],
        },
        {
            "name": "Admin",
            "auth": {"type": "basic", "basic": {"username": "root", "password": "hunter2"}},
            "item": [
                {
                    "name": "Add",
                    "request": {
                        "method": "POST",
                        "url": "{{host}}/items",
                        "body": {"mode": "urlencoded", "urlencoded": pairs(name="a&b {{my-name}}")},
                    },
                },
                {
                    "name": "Open",
                    "request": {"url": "{{host}}/items/new", "auth": {"type": "noauth"}},
                },
            ],
        },
    ],
}


def test_requests_have_their_variables_and_inherited_auth():
    result = imported(COLLECTION)
    assert "hunter" not in str(result)
    params = {each["name"]: each["value"] for each in result.document["params"]}
    assert params == {"base": "https://shop.test", "page": "2", "my_name": ""}
    one, add, opened = requests_of(result)
    assert one == {
        "method": "GET",
        "url": "{{base}}/api/items/7?page={{urlencode(page)}}",
        "headers": {"A": "{{uuid}}"},
        "auth": {"scheme": "bearer", "token": "{{secret.JWT}}"},
    }
    assert add["auth"] == {"scheme": "basic", "username": "root", "password": "{{secret.PASSWORD}}"}
    assert add["body"] == "name=a%26b%20{{urlencode(my_name)}}"
    assert "auth" not in opened
    assert warned(result) == [
        ("import.left_out", "One item", "test script"),
        ("import.no_value", "Admin / Add", None),
    ]


def test_examples_become_routes():
    (route,) = imported(COLLECTION, kind="emulator").document["routes"]
    assert route["path"] == "/api/items/:id"
    assert route["responses"] == [{"status": 200, "body": '{"id": 7, "token": "example-0001"}'}]
