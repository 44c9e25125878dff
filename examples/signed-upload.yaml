# Uploads to a store that speaks S3. A hook signs each request once it is rendered.
# It needs the secrets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
#   signallab run examples/signed-upload.yaml -p bucket=http://127.0.0.1:9000/test
name: Signed uploads
params: {bucket: "http://127.0.0.1:9000/test", region: us-east-1}
nodes:
  - id: uploads
    type: journey
    steps:
      - id: put
        type: http
        request: {method: PUT, url: "{{bucket}}/orders/{{uuid}}?x-id=PutObject", body: {n: "{{counter}}"}}
        before: sigv4.py:sign
    load:
      profile: {shape: users, users: 2, duration_ms: 10000}
      count: 20
      thresholds: ["error_rate<1"]
