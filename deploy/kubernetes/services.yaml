# Discovery. Its name resolves to every peer, and driftpeer-N.driftpeer-peers to one.
apiVersion: v1
kind: Service
metadata:
  name: driftpeer-peers
spec:
  clusterIP: None
  # A new peer must find the others to get its model, and so before it is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: driftpeer
  ports:
    - { name: gossip-udp, port: 7470, protocol: UDP }
    - { name: gossip-tcp, port: 7470, protocol: TCP }
    - { name: api, port: 8470, protocol: TCP }
---
# Predictions, from any peer that is ready.
apiVersion: v1
kind: Service
metadata:
  name: driftpeer
spec:
  selector:
    app.kubernetes.io/name: driftpeer
  ports:
    - { name: api, port: 8470, protocol: TCP }
