# kubectl apply -k docker/kubernetes/gpu, once the secret pillarize-tls is there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml, autoscaler.yaml]
labels:
  - pairs: {app.kubernetes.io/name: pillarize}
    includeSelectors: true
images:
  # Add newName: where you have pushed the image.
  - {name: pillarize, newTag: 0.2.0}
