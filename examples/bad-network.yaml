# A client's retry on a bad network. The experiment starts its own API, and a relay in front of it
# that is as slow as a mobile link and resets the first two connections.
#   signallab run examples/bad-network.yaml
name: Retry on a bad network
params: {api: "127.0.0.1:18120", relay: "127.0.0.1:18121", attempts: 3}
nodes:
  - id: api
    type: emulator
    emulator:
      protocol: http
      bind: "{{api}}"
      routes: [{path: /health, responses: [{body: {status: ok}}]}]

  - id: link
    type: impairment
    protocol: tcp
    listen: "{{relay}}"
    target: "{{api}}"
    profile: {preset: 4g, refuse_first: 2}

  - id: ask
    type: http
    request: {url: "http://{{relay}}/health"}
    retry: {attempts: "{{attempts}}", delay_ms: 100}
  - {id: answered, type: assert_status, status: 200}
