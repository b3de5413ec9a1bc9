# Slow in both directions: a task that moves must restore its state, and that takes CPU too.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: brooklet
  labels:
    app.kubernetes.io/name: brooklet
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: brooklet }
  minReplicas: 2
  # Nodes beyond a pipeline's number of tasks have nothing of it to run.
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 120
      policies:
        - { type: Pods, value: 2, periodSeconds: 180 }
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - { type: Pods, value: 1, periodSeconds: 300 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: brooklet
  labels:
    app.kubernetes.io/name: brooklet
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: brooklet
