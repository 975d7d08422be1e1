apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: driftpeer
spec:
  replicas: 3
  serviceName: driftpeer-peers
  podManagementPolicy: Parallel # none is ready until one has had a row
  selector:
    matchLabels:
      app.kubernetes.io/name: driftpeer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: driftpeer
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set DRIFTPEER_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftpeer
      initContainers:
        # One token for all, since a client of the Service can't choose its peer.
        - name: token
          image: driftpeer
          command: [sh, -ec, "umask 077; mkdir -p /data/state; cmp -s $0 $1 || cp $0 $1"]
          args: [/etc/driftpeer/api.token, /data/state/api.token]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: cluster, mountPath: /etc/driftpeer, readOnly: true }
            - { name: data, mountPath: /data }
      containers:
        - name: peer
          image: driftpeer
          args: [run]
          env:
            - { name: DRIFTPEER_CLUSTER, value: /etc/driftpeer }
            - { name: DRIFTPEER_STATE, value: /data/state }
            - { name: DRIFTPEER_GOSSIP, value: "0.0.0.0:7470" } # "[::]:7470" where pods have IPv6
            - { name: DRIFTPEER_HTTP, value: "0.0.0.0:8470" }
            - { name: DRIFTPEER_JOIN, value: "driftpeer-peers:7470" }
          ports:
            - { name: gossip-udp, containerPort: 7470, protocol: UDP }
            - { name: gossip-tcp, containerPort: 7470, protocol: TCP }
            - { name: api, containerPort: 8470, protocol: TCP }
          startupProbe:
            httpGet: { path: /healthz, port: api }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: api }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: api }
            periodSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: cluster
          secret: { secretName: driftpeer, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
