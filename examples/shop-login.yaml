# A journey under load: each user logs in once, then browses and orders again and again.
# It needs examples/shop-api.yaml to be running.
#   SIGNALLAB_SECRET_PASSWORD=open-sesame signallab run examples/shop-login.yaml
name: Shop with login
params: {base: "http://127.0.0.1:8090", users: 20, seconds: 5}
nodes:
  - id: shop
    type: journey
    data:
      account: {file: accounts.csv, order: per_user}

    setup:
      - id: login
        type: http
        request:
          method: POST
          url: "{{base}}/login"
          body: {name: "{{account.name}}", password: "{{secret.PASSWORD}}"}
      - {type: extract, from: json, expr: $.token, variable: token}

    steps:
      - {id: browse, type: http, request: {url: "{{base}}/items"}}
      - {type: extract, from: json, expr: "$.items[0].id", variable: item}
      - id: order
        type: http
        request:
          method: POST
          url: "{{base}}/orders"
          auth: {scheme: bearer, token: "{{token}}"}
          body: {item: "{{json(item)}}", city: "{{account.city}}"}
      - {type: assert_status, status: 201}
      - {type: delay, ms: 100, jitter_ms: 100}

    load:
      profile: {shape: users, users: "{{users}}", duration_ms: "{{seconds * 1000}}"}
      thresholds:
        - {step: order, metric: p95_ms, op: lt, value: 500}
        - {metric: error_rate, op: lt, value: 1}
