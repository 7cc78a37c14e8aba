apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pillarize
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: pillarize}
