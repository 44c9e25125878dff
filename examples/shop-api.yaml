# An emulator: a small shop with a login, a catalogue and orders that it remembers.
#   signallab emulate examples/shop-api.yaml
name: Shop API
protocol: http
bind: 127.0.0.1:8090

# The first route that takes a request answers it.
routes:
  - method: POST
    path: /login
    when: [{on: json, name: $.password, value: open-sesame}]
    responses:
      - body: {token: "token-{{uuid}}", name: "{{request.json.name}}"}
  - method: POST
    path: /login
    responses:
      - {status: 401, body: {error: wrong password}}

  - method: GET
    path: /items
    responses:
      - body: {items: [{id: 1, name: Lamp}, {id: 2, name: Desk}]}
        delay: {p50_ms: 5, p99_ms: 30}

  - path: /orders/*
    when: [{on: header, name: authorization, op: empty}]
    responses:
      - {status: 401, body: {error: log in first}}

# A resource keeps what is posted to it, and answers GET, PUT, PATCH and DELETE.
resources:
  - path: /orders
    defaults: {status: pending}
