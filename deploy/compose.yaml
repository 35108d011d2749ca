# Redis, a master and any number of workers:
#   export CLUSTER_PASSWORD=$(openssl rand -hex 24)
#   docker compose -p cluster -f deploy/compose.yaml up --build --detach --scale worker=8
#   RQ_REDIS_URL=redis://:$CLUSTER_PASSWORD@127.0.0.1 cluster submit data/

x-cluster: &cluster
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    RQ_REDIS_URL: "redis://:${CLUSTER_PASSWORD:?make one with openssl rand -hex 24}@redis"
  depends_on:
    redis:
      condition: service_healthy
  init: true
  restart: unless-stopped

services:
  redis:
    image: redis:7-alpine
    user: redis
    entrypoint: [sh, /etc/cluster/start-redis.sh]
    environment:
      CLUSTER_PASSWORD: "${CLUSTER_PASSWORD:?make one with openssl rand -hex 24}"
    volumes:
      - ./start-redis.sh:/etc/cluster/start-redis.sh:ro
      - ./redis.conf:/etc/cluster/redis.conf:ro
    ports:
      # For workers on other machines, set CLUSTER_LISTEN to this one's address.
      - "${CLUSTER_LISTEN:-127.0.0.1}:6379:6379"
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$CLUSTER_PASSWORD redis-cli ping | grep -q PONG"]
      interval: 2s
    restart: unless-stopped

  master:
    <<: *cluster
    command: [master]

  worker:
    <<: *cluster
    command: [worker]
    deploy:
      replicas: 2
