# Two nodes, Kafka and Postgres on one machine. The dashboard is at http://localhost:7070.
#
#   export BROOKLET_TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose.yaml up --build
name: brooklet

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    BROOKLET_BROKERS: kafka:19092
    BROOKLET_DATABASE: postgres://brooklet:${POSTGRES_PASSWORD:-brooklet}@postgres/brooklet
    BROOKLET_TOKEN: ${BROOKLET_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    # Passed on if it is set.
    BROOKLET_READ_TOKEN:
  depends_on:
    kafka:
      condition: service_healthy
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s

services:
  # Two services and not two replicas, because each node needs a volume of its own.
  node-1:
    <<: *node
    ports: ["127.0.0.1:7070:7070"]
    volumes: ["node-1:/var/lib/brooklet"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:7071:7070"]
    volumes: ["node-2:/var/lib/brooklet"]

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A lone broker that gives up its partitions as it stops may leave transactions open for ever.
      KAFKA_CONTROLLED_SHUTDOWN_ENABLE: "false"
      # One broker cannot hold the default three copies.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    healthcheck:
      # The port opens only once the broker has caught up with its controller.
      test: ["CMD", "bash", "-c", ": </dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 90s
    restart: unless-stopped

  postgres:
    image: postgres:17
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: brooklet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-brooklet}
    healthcheck:
      # Over TCP, which is closed while the image makes its database.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "brooklet"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  node-1:
  node-2:
  kafka:
  postgres:
