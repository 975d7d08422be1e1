groups:
  - name: driftpeer
    rules:
      - alert: DriftpeerDown
        # With service discovery an evicted pod is no longer a target, so `up` is absent and not 0.
        # The second part finds a peer that was there in the last hour, and is now at no address.
        expr: |
          up{job="driftpeer"} == 0
          or (
            max_over_time(driftpeer_info{job="driftpeer"}[1h])
            unless on (id) driftpeer_info
            unless on (instance) up{job="driftpeer"}
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: DriftpeerCannotWrite
        expr: driftpeer_storage_failing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses rows: its disk is full or failing."
      - alert: DriftpeerAlone
        expr: driftpeer_view_size == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} hears no other peer. Run driftpeer status there."
      - alert: DriftpeerHasNoModel
        expr: driftpeer_ready == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} can't predict: no peer in its reach has had a row."
      - alert: DriftpeerMismatch
        expr: increase(driftpeer_rejected_total{reason=~"key|schema|method|version"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} hears from a peer with another {{ $labels.reason }}."
      - alert: DriftpeerProblem
        expr: driftpeer_problems > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "driftpeer status has a diagnosis for {{ $labels.instance }}."
      - alert: DriftpeerMissesCycles
        expr: rate(driftpeer_cycles_missed_total[10m]) > 0.1 * rate(driftpeer_cycles_total[10m])
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of CPU for its cycle."
      - alert: DriftpeerErrorHasRisen
        expr: avg by (job) (driftpeer_network_error) > avg by (job) (avg_over_time(driftpeer_network_error[1d])) + 0.1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The network's error is 10 points above its daily mean, and has not recovered."
