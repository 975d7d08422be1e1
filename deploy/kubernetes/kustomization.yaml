# Put cluster.toml, cluster.key and api.token beside this file, then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - services.yaml
  - statefulset.yaml
images:
  - name: driftpeer
    newName: registry.example.org/driftpeer # where you pushed the image
    newTag: 0.1.0
# The files of both Secrets appear in /etc/driftpeer.
secretGenerator:
  # Running peers read these again, so a change needs no restart.
  - name: driftpeer
    files: [cluster.key, api.token]
    options:
      disableNameSuffixHash: true
  # These are read at start. A change renames the Secret, which restarts the peers one at a time.
  - name: driftpeer-files
    files:
      - cluster.toml
      # - model.json
      # - tls.crt
      # - tls.key
configMapGenerator:
  - name: driftpeer-settings
    literals:
      - DRIFTPEER_GOSSIP=0.0.0.0:7470 # [::]:7470 where pods have IPv6
      - DRIFTPEER_HTTP=0.0.0.0:8470
      - DRIFTPEER_JOIN=driftpeer-peers:7470
      # - DRIFTPEER_MODEL=/etc/driftpeer/model.json
      # - DRIFTPEER_TLS_CERT=/etc/driftpeer/tls.crt
      # - DRIFTPEER_TLS_KEY=/etc/driftpeer/tls.key
