# A lab host, and a Prometheus that scrapes it. In this folder:
#
#   docker compose up --detach
#   docker compose exec lab cat /data/token
#
# Sign in at http://127.0.0.1:1430 with that token. Prometheus is at http://127.0.0.1:9090.
name: signallab

services:
  lab:
    build: ../..
    command: [serve, --generate-token, --keep-runs, "5000"]
    # Prometheus runs as nobody, and only the token's owner can read it.
    user: "65534:65534"
    ports:
      # Drop the address to let other machines in. Docker then opens the port past your firewall.
      - 127.0.0.1:1430:1430
    volumes:
      - data:/data
      # Experiments read the file secrets/API_KEY as {{secret.API_KEY}}.
      # - ./secrets:/run/secrets/signallab:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Time for running loads to save what they measured.
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    depends_on:
      lab:
        condition: service_healthy
    ports:
      # It has no login.
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - data:/lab:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  data:
  metrics:
