# Nodes only: bring your own Kafka and Postgres. docs/deploying.md has the Secret that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - nodes.yaml
  - services.yaml
  - scaling.yaml

images:
  # Set newName to where you pushed the image of deploy/Dockerfile.
  - name: brooklet
    newName: brooklet
    newTag: 0.2.0

configMapGenerator:
  - name: brooklet
    literals:
      - BROOKLET_BROKERS=kafka:9092
      - BROOKLET_LOG_FORMAT=json
      # As many as the cores that a node requests.
      - BROOKLET_THREADS=2
