# Kafka, a Ray head and worker, the job in jobs/kafka.toml, and the server, on one machine:
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) TLSTREAM_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build
# Then feed the topics at kafka://127.0.0.1:9092, as in docs/kafka.md. Every port is published on loopback only.
name: tlstream

x-tlstream: &tlstream
  image: tlstream:0.3.0
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray-token: &ray-token
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a long random string}

services:
  kafka:
    image: apache/kafka:3.9.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  topics:
    image: apache/kafka:3.9.1
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [bash, -ec]
    command:
      - >
        for topic in white red tastings; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --partitions 4 --topic $$topic; done

  head:
    <<: *tlstream
    build: {context: .., dockerfile: deploy/Dockerfile}
    # The driver and the learner run here. With no CPU to claim, the shards go to the workers.
    command: [ray, start, --head, --block, --num-cpus=0, --dashboard-host=0.0.0.0]
    environment: *ray-token
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["store:/store"]
    shm_size: 1gb
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8265/api/gcs_healthz"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *tlstream
    command: [ray, start, "--address=head:6379", --block, --num-cpus=2]
    environment: *ray-token
    shm_size: 1gb
    depends_on:
      head: {condition: service_healthy}

  # Stopping this service stops the job, which commits first. When the head is lost, it submits the job again.
  job:
    <<: *tlstream
    command:
      - tlstream
      - submit
      - /opt/jobs/kafka.toml
      - --address=http://head:8265
      - --ship=nothing
      - --source=kafka://kafka:19092/white
      - --target=kafka://kafka:19092/red
      - --labels=kafka://kafka:19092/tastings
      - --store=/store/wine
    environment: *ray-token
    stop_grace_period: 2m
    depends_on:
      topics: {condition: service_completed_successfully}
      worker: {condition: service_started}

  server:
    <<: *tlstream
    command: [tlstream, serve, /store/wine, --host=0.0.0.0, --port=8000]
    environment:
      TLSTREAM_TOKEN: ${TLSTREAM_TOKEN:?set TLSTREAM_TOKEN to a long random string}
    ports: ["127.0.0.1:8000:8000"]
    # To take labels over HTTP, remove :ro.
    volumes: ["store:/store:ro"]
    read_only: true
    tmpfs: [/tmp]
    depends_on:
      head: {condition: service_started}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/v2/health/live"]
      interval: 10s
      start_period: 60s

volumes:
  kafka:
  store:
