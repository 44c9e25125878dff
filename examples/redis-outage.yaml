# A script loads Redis through a relay, which is down for half a second.
#   signallab run examples/redis-outage.yaml -p redis=127.0.0.1:6379
name: Redis through an outage
params: {redis: "127.0.0.1:6379", relay: "127.0.0.1:18122"}
nodes:
  - {id: link, type: impairment, protocol: tcp, listen: "{{relay}}", target: "{{redis}}", profile: {}}
  - id: counter
    type: journey
    script: redis_counter.py
    load:
      profile: {shape: constant, rate: 100, duration_ms: 4000}
      thresholds: ["incr:error_rate<50"]

  - {id: wait, type: delay, ms: 2000}
  - {id: refuse, type: impairment_change, relay: link, profile: {refuse: true}}
  - {id: cut, type: impairment_cut, relay: link}
  - {id: outage, type: delay, ms: 500}
  - {id: mend, type: impairment_change, relay: link, profile: {}}

  - {id: start, type: start}
  - {id: end, type: end}
edges:
  - {from: start, to: link}
  - {from: link, to: counter}
  - {from: counter, to: end}
  - {from: link, to: wait}
  - {from: wait, to: refuse}
  - {from: refuse, to: cut}
  - {from: cut, to: outage}
  - {from: outage, to: mend}
  - {from: mend, to: end}
