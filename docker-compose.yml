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
  ORCHESTRATOR_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, see .env.example}@redis:6379/0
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

services:
  redis:
    <<: *service
    image: redis:7.4-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env, see .env.example}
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
  postgres:
  data:
