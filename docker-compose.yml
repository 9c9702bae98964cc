# A whole cluster on one machine, with mutual TLS and tokens. docs/deploy.md is its manual.
#
#   docker compose up --detach --wait
#   docker compose run --rm cli job run deploy/compose/web.nomad.hcl

x-image: &image
  image: ${DROVER_IMAGE:-drover:local}
  # It is in no registry: `init` builds it.
  pull_policy: never

x-daemon: &daemon
  restart: unless-stopped
  logging: { driver: json-file, options: { max-size: 10m, max-file: "3" } }
  depends_on:
    init: { condition: service_completed_successfully }

# Drover's services start in any order, and each waits for those that it needs.
x-service: &service
  <<: [*image, *daemon]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &settings
    DROVER_TLS_DIR: /keys
    DROVER_STATE: state-1:4647,state-2:4647,state-3:4647

x-timing: &timing
  interval: 5s
  timeout: 10s
  start_period: 2m

x-state: &state
  <<: *service
  command: state --listen 0.0.0.0:4647 --data-dir /var/lib/drover --keyring /keys/keyring
  healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4647"] }

x-state-settings: &state-settings
  DROVER_TLS_DIR: /keys
  DROVER_PEERS: state-1=state-1:4647,state-2=state-2:4647,state-3=state-3:4647

x-broker: &broker
  <<: *service
  command: broker --listen 0.0.0.0:4648 --config /keys/redis.toml
  volumes: ["broker-keys:/keys:ro"]
  networks: [default, stores]
  healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4648"] }

# Docker tasks are containers of the machine's own engine, beside the node's.
x-node: &node
  <<: [*image, *daemon]
  entrypoint: drover-node
  command: --listen 0.0.0.0:4650 --join-token-file /keys/join-token
  user: root
  init: true
  stop_grace_period: 30s
  depends_on:
    bootstrap: { condition: service_completed_successfully }
  healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4650"] }

x-node-settings: &node-settings
  <<: *settings
  DROVER_CPU: ${NODE_CPU:-2000}
  DROVER_MEMORY: ${NODE_MEMORY:-2048}
  DROVER_RAW_EXEC: ${NODE_RAW_EXEC:-false}

services:
  # Makes the keys and passwords, and puts each service's in a volume that only it mounts.
  init:
    <<: *image
    build: .
    entrypoint: drover-make-keys
    user: root
    network_mode: none
    volumes:
      - authority:/keys
      - state-keys:/keys/state
      - broker-keys:/keys/broker
      - scheduler-keys:/keys/scheduler
      - gateway-keys:/keys/gateway
      - history-keys:/keys/history
      - node-keys:/keys/client
      - postgres-keys:/keys/postgres
      - redis-keys:/keys/redis
      - prometheus-keys:/keys/prometheus
      - operator-keys:/keys/operator

  state-1:
    <<: *state
    environment: { <<: *state-settings, DROVER_NAME: state-1 }
    volumes: ["state-keys:/keys:ro", "state-1:/var/lib/drover"]
  state-2:
    <<: *state
    environment: { <<: *state-settings, DROVER_NAME: state-2 }
    volumes: ["state-keys:/keys:ro", "state-2:/var/lib/drover"]
  state-3:
    <<: *state
    environment: { <<: *state-settings, DROVER_NAME: state-3 }
    volumes: ["state-keys:/keys:ro", "state-3:/var/lib/drover"]

  broker-1: *broker
  broker-2: *broker

  scheduler:
    <<: *service
    command: scheduler --listen 0.0.0.0:4649 --broker broker-1:4648,broker-2:4648
    volumes: ["scheduler-keys:/keys:ro"]
    deploy: { replicas: 2 }
    healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4649"] }

  gateway:
    <<: *service
    command: gateway --listen 0.0.0.0:4646 --advertise gateway:4646 --acl --history history:4651
    volumes: ["gateway-keys:/keys:ro"]
    ports: ["127.0.0.1:${GATEWAY_PORT:-4646}:4646"]
    healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4646"] }

  history:
    <<: *service
    command: history-service --listen 0.0.0.0:4651 --config /keys/postgres.toml
    volumes: ["history-keys:/keys:ro"]
    networks: [default, stores]
    healthcheck: { <<: *timing, test: [CMD, drover, health, "https://127.0.0.1:4651"] }

  # Makes the operator's token good, and lets the nodes join.
  bootstrap:
    <<: *image
    entrypoint: drover-bootstrap
    volumes: ["operator-keys:/keys:ro", "node-keys:/node-keys"]
    depends_on:
      gateway: { condition: service_healthy }
      state-1: { condition: service_healthy }
      state-2: { condition: service_healthy }
      state-3: { condition: service_healthy }

  # The engine mounts tasks' directories by the paths that the node names, so each node has its volume where the engine does.
  node-1:
    <<: *node
    hostname: node-1
    environment:
      <<: *node-settings
      DROVER_DYNAMIC_PORTS: 20000-25999
      DROVER_DATA_DIR: &node-1-data ${DOCKER_ROOT:-/var/lib/docker}/volumes/${COMPOSE_PROJECT_NAME:-drover}_node-1/_data
    volumes:
      - node-keys:/keys:ro
      - /var/run/docker.sock:/var/run/docker.sock
      - { type: volume, source: node-1, target: *node-1-data }
  node-2:
    <<: *node
    hostname: node-2
    environment:
      <<: *node-settings
      DROVER_DYNAMIC_PORTS: 26000-31999
      DROVER_DATA_DIR: &node-2-data ${DOCKER_ROOT:-/var/lib/docker}/volumes/${COMPOSE_PROJECT_NAME:-drover}_node-2/_data
    volumes:
      - node-keys:/keys:ro
      - /var/run/docker.sock:/var/run/docker.sock
      - { type: volume, source: node-2, target: *node-2-data }

  postgres:
    <<: *daemon
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: drover
      POSTGRES_PASSWORD_FILE: /keys/password
    volumes: ["postgres-keys:/keys:ro", "postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck: { <<: *timing, test: [CMD, pg_isready, --host=127.0.0.1, --username=drover] }

  # It saves nothing: the brokers rebuild the queue from the ledger.
  redis:
    <<: *daemon
    image: ${REDIS_IMAGE:-redis:7}
    command: redis-server /keys/redis.conf
    volumes: ["redis-keys:/keys:ro"]
    tmpfs: [/data]
    networks: [stores]
    healthcheck: { <<: *timing, test: "REDISCLI_AUTH=$$(cat /keys/password) redis-cli ping | grep PONG" }

  prometheus:
    <<: *daemon
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus-keys:/keys:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck: { <<: *timing, test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:9090/-/ready"] }

  # The command line, with the operator's token. It sees this directory.
  cli:
    <<: *image
    profiles: [tools]
    entrypoint: drover-as-operator
    working_dir: /here
    volumes: ["operator-keys:/keys:ro", ".:/here:ro"]

networks:
  default:
  # Only the brokers and history have a way to Postgres and Redis.
  stores:
    internal: true

volumes:
  authority:
  state-keys:
  broker-keys:
  scheduler-keys:
  gateway-keys:
  history-keys:
  node-keys:
  postgres-keys:
  redis-keys:
  prometheus-keys:
  operator-keys:
  state-1:
  state-2:
  state-3:
  node-1:
    name: ${COMPOSE_PROJECT_NAME:-drover}_node-1
  node-2:
    name: ${COMPOSE_PROJECT_NAME:-drover}_node-2
  postgres:
  prometheus:
