# The same, on nodes without a GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../gpu]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: pillarize
      spec:
        strategy:
          rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
        template:
          spec:
            tolerations: null
            containers:
              - name: server
                env:
                  - {name: PILLARIZE_DEVICE, value: cpu}
                  # The server cannot see its share of the node's cores.
                  - {name: PILLARIZE_WORKERS, value: "2"}
                resources:
                  limits: {nvidia.com/gpu: null}
