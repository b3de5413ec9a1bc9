# The API and the dashboard. Any node answers for the cluster, so sessions need not be sticky.
apiVersion: v1
kind: Service
metadata:
  name: brooklet
  labels:
    app.kubernetes.io/name: brooklet
spec:
  selector:
    app.kubernetes.io/name: brooklet
  ports:
    - { name: http, port: 7070, targetPort: http }
---
# Each node by name, for the others and for Prometheus. A node that is not ready still runs tasks.
apiVersion: v1
kind: Service
metadata:
  name: brooklet-nodes
  labels:
    app.kubernetes.io/name: brooklet
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: brooklet
  ports:
    - { name: http, port: 7070, targetPort: http }
