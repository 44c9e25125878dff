scrape_configs:
  - job_name: signallab
    # Many loads are over within the default minute.
    scrape_interval: 2s
    authorization:
      credentials_file: /lab/token
    static_configs:
      - targets: ["lab:1430"]
