# Three replicas of the gateway on one PostgreSQL and one Redis. See docs/gateway.md.
services:
  gateway:
    build: ..
    deploy: {replicas: 3}
    ports: ["127.0.0.1:4000-4002:4000"]
    volumes: ["./config:/etc/segue:ro"] # A folder, so that a file which an editor replaces is still seen.
    env_file: .env
    stop_grace_period: 310s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: segue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, segue], interval: 2s, retries: 30}
  redis:
    image: redis:7
    restart: unless-stopped
volumes:
  postgres:
