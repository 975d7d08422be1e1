apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: driftpeer
spec:
  replicas: 3
  serviceName: driftpeer-peers
  podManagementPolicy: Parallel # peers can start in any order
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
        # One token for all, since a client of the Service can't choose its peer. A link and not a copy,
        # so that a running peer sees it change.
        - name: token
          image: driftpeer
          command: [sh, -ec, "umask 077; mkdir -p /data/state; ln -sf $0 $1"]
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
          envFrom:
            - configMapRef: { name: driftpeer-settings }
          ports:
            - { name: gossip-udp, containerPort: 7470, protocol: UDP }
            - { name: gossip-tcp, containerPort: 7470, protocol: TCP }
            - { name: api, containerPort: 8470, protocol: TCP }
          # The image's own probe, since httpGet would have to be told whether TLS is on.
          startupProbe:
            exec: { command: [healthcheck] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec: { command: [healthcheck] }
            timeoutSeconds: 5
          # Not /readyz: a rollout would wait for good on a pod that no peer can give a model.
          readinessProbe:
            exec: { command: [healthcheck, /startupz] }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Serve on until every node has stopped sending new connections here.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: cluster
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret: { name: driftpeer }
              - secret: { name: driftpeer-files }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
