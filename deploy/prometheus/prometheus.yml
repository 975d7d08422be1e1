rule_files:
  - alerts.yml

scrape_configs:
  # Each peer needs DRIFTPEER_HTTP=0.0.0.0:8470, and DRIFTPEER_OPEN_METRICS=1 or the token below.
  - job_name: driftpeer
    scrape_interval: 15s
    # scheme: https
    # authorization: { credentials_file: /etc/prometheus/driftpeer.token }
    static_configs:
      - targets: [one.example.org:8470, two.example.org:8470, three.example.org:8470]
    # In Kubernetes, list each pod as driftpeer-N.driftpeer-peers.NAMESPACE.svc:8470. Or discover them,
    # though DriftpeerDown then forgets a missing pod after an hour:
    # dns_sd_configs:
    #   - { names: [driftpeer-peers.default.svc.cluster.local], type: A, port: 8470 }
