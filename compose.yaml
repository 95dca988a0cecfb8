# A fleet on one machine. Put EVALSWEEP_TOKEN, REDIS_PASSWORD and your providers' keys in .env, then:
#
#   docker compose up --detach --build
#   evalsweep run grid.toml --coordinator http://127.0.0.1:7700
name: evalsweep

services:
  redis:
    image: redis:7.4-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?put the output of openssl rand -hex 32 in .env}
      - --appendonly
      - "yes"
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 5m
    networks: [store]
    volumes: ["redis:/data"]
    restart: unless-stopped

  coordinator:
    image: evalsweep
    build: .
    command:
      - coordinator
      - --listen=0.0.0.0:7700
      - --http-listen=0.0.0.0:9464
      - --data-dir=/data
      # Nothing leaves this machine.
      - --plaintext
    environment:
      EVALSWEEP_TOKEN: ${EVALSWEEP_TOKEN:?put the output of openssl rand -hex 32 in .env}
      EVALSWEEP_REDIS: redis://:${REDIS_PASSWORD}@redis:6379
    depends_on:
      redis: {condition: service_healthy}
    networks: [default, store]
    ports: ["127.0.0.1:7700:7700", "127.0.0.1:9464:9464"]
    volumes: ["coordinator:/data"]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  worker:
    image: evalsweep
    # The coordinator's service builds it.
    pull_policy: never
    command:
      - worker
      - --coordinator=http://coordinator:7700
      - --plaintext
      - --http-listen=0.0.0.0:9464
    environment:
      EVALSWEEP_TOKEN: ${EVALSWEEP_TOKEN}
      # Passed on where set. docs/providers.md lists the others.
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
    deploy:
      replicas: 2
    # So that workers are stopped first, while their last replies can still be stored.
    depends_on: [coordinator]
    # A call may take `timeout_seconds` (1,800 on the flex tier), and storing its reply 60 more.
    stop_grace_period: 1890s
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

networks:
  store:
    internal: true

volumes:
  coordinator:
  redis:
