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
secretGenerator:
  - name: driftpeer
    files: [cluster.toml, cluster.key, api.token]
    options:
      disableNameSuffixHash: true # so that running peers see a rotated key
