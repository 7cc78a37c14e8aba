# Moving tensors over the network takes far longer than making them, so the CPU fills first even
# on a GPU node.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pillarize
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pillarize}
  minReplicas: 3
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
