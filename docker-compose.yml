# See docs/deploying.md. Copy .env.example to .env and set its passwords, then:
#   docker compose up --build --detach --scale worker=3
name: orchestrator

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # rotates, as the default driver does not

x-app: &app
  <<: *service
  build:
    context: .
    dockerfile: workers/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: {condition: service_healthy}

x-settings: &settings
  ORCHESTRATOR_REDIS_URL: ${REDIS_SCHEME:-redis}://:${REDIS_PASSWORD:?set it in .env, see .env.example}@${REDIS_HOSTS:-redis:6379/0}
  ORCHESTRATOR_BROKER_URL: ${ORCHESTRATOR_BROKER_URL:-}
  ORCHESTRATOR_TASK_EVENTS: ${ORCHESTRATOR_TASK_EVENTS:-true}
  ORCHESTRATOR_IN_FLIGHT: ${ORCHESTRATOR_IN_FLIGHT:-500}
  ORCHESTRATOR_DATA_DIR: /data
  ORCHESTRATOR_ARCHIVE_URL: postgresql://shop:${POSTGRES_PASSWORD:?set it in .env, see .env.example}@postgres:5432/shop

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

# Redis writes who is the primary into these two files, so each is made only once.
x-replica: &replica
  <<: *service
  profiles: [replicas]
  image: redis:7.4-alpine
  user: redis
  command:
    - sh
    - -c
    - >-
      [ -f /data/redis.conf ] || echo "replicaof redis 6379" > /data/redis.conf;
      exec redis-server /data/redis.conf --replica-announce-ip "$$NAME"
      --requirepass "$$REDISCLI_AUTH" --masterauth "$$REDISCLI_AUTH"
      --appendonly yes --appendfsync always --save ""
      --maxmemory ${REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction
  stop_grace_period: 30s
  healthcheck:
    <<: *health
    test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

x-sentinel: &sentinel
  <<: *service
  profiles: [replicas]
  image: redis:7.4-alpine
  user: redis
  command:
    - sh
    - -c
    - >-
      [ -f /data/sentinel.conf ] || printf '%s\n' "requirepass $$REDISCLI_AUTH"
      "sentinel resolve-hostnames yes" "sentinel announce-hostnames yes"
      "sentinel monitor main redis 6379 2" "sentinel auth-pass main $$REDISCLI_AUTH"
      "sentinel down-after-milliseconds main 5000" "sentinel failover-timeout main 10000" > /data/sentinel.conf;
      exec redis-server /data/sentinel.conf --sentinel
  environment: &redis-password
    REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env, see .env.example}
  dns_opt: ["timeout:1", "attempts:1"] # a sentinel stands still while it looks up a stopped container
  depends_on:
    redis: {condition: service_healthy}
    replica-1: {condition: service_healthy}
    replica-2: {condition: service_healthy}
  stop_grace_period: 10s
  healthcheck:
    <<: *health
    test: [CMD-SHELL, "redis-cli -p 26379 ping | grep -q PONG"]

services:
  redis:
    <<: *service
    image: redis:7.4-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env, see .env.example}
      - --masterauth # for the profile `replicas`, in which a failover makes it a replica
      - ${REDIS_PASSWORD:?set it in .env, see .env.example}
      - --replica-announce-ip
      - redis
      - --appendonly
      - "yes"
      - --appendfsync # nothing is acknowledged before it is on disk
      - always
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy # an evicted key would be a lost run
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env, see .env.example}
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:${HOST_PORT_REDIS:-6379}:6379"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      # redis-cli exits with 0 on an error reply too, such as LOADING.
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  replica-1: {<<: *replica, volumes: ["replica-1:/data"], environment: {<<: *redis-password, NAME: replica-1}}
  replica-2: {<<: *replica, volumes: ["replica-2:/data"], environment: {<<: *redis-password, NAME: replica-2}}
  sentinel-1: {<<: *sentinel, volumes: ["sentinel-1:/data"]}
  sentinel-2: {<<: *sentinel, volumes: ["sentinel-2:/data"]}
  sentinel-3: {<<: *sentinel, volumes: ["sentinel-3:/data"]}

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_DB: shop
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, see .env.example}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:${HOST_PORT_POSTGRES:-5432}:5432"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      # Over TCP, since the server that sets up a new volume answers on the socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, shop]

  # It has no container name, host name or port, so that --scale works.
  worker:
    <<: *app
    command: [orchestrator, worker, --concurrency, "${WORKER_CONCURRENCY:-4}"]
    env_file: [{path: .env, required: false}]
    environment:
      <<: *settings
      SHOP_DATABASE_URL: postgresql://shop:${POSTGRES_PASSWORD:?set it in .env, see .env.example}@postgres:5432/shop
      REFUND_EXCLUDE_STARTER: ${REFUND_EXCLUDE_STARTER:-true}
    volumes: ["data:/data"]
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
    stop_grace_period: 60s # running nodes get this long to finish
    healthcheck:
      <<: *health
      interval: 30s
      test:
        - CMD
        - python
        - -c
        - |
          import socket, sys
          from orchestrator import Client
          sys.exit(not any(socket.gethostname() in worker.name for worker in Client().workers()))

  api:
    <<: *app
    command: [orchestrator, serve, --host, 0.0.0.0, --port, "8000"]
    env_file: [{path: .env, required: false}]
    environment: *settings
    ports: ["127.0.0.1:${HOST_PORT_API:-8000}:8000"]
    stop_grace_period: 15s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]

  flower:
    <<: *app
    command:
      - celery
      - -A
      - workers
      - flower
      - --address=0.0.0.0
      - --port=5555
      - --read-only
      - --tasks-columns=name,args,state,received,runtime,worker,uuid # args is the run id
      - --max-tasks=20000
      - --purge-offline-workers=300
    environment:
      <<: *settings
      FLOWER_BASIC_AUTH: flower:${FLOWER_PASSWORD:?set it in .env, see .env.example}
    ports: ["127.0.0.1:${HOST_PORT_FLOWER:-5555}:5555"]
    stop_grace_period: 15s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  redis:
  replica-1:
  replica-2:
  sentinel-1:
  sentinel-2:
  sentinel-3:
  postgres:
  data:
