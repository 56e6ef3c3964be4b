# A scheduler, a gateway, and two replicas: each is an agent beside an MLServer. See docs/running.md.
# The profile `standby`, with ROOST_POSTGRES_PASSWORD, adds PostgreSQL and a second scheduler. See docs/operations.md.
name: roost

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  environment: &environment
    ROOST_SCHEDULER: scheduler:9004${ROOST_POSTGRES_PASSWORD:+,standby:9004}
    ROOST_GATEWAY: gateway:9000
    ROOST_STATE_DIR: /state

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 60s

# The scheduler writes a token here on its first start. The MLServers, which run the models' code, do not mount it.
x-token: &token state:/state:ro
# For what is too large to upload.
x-models: &models ${ROOST_MODELS:-./examples}:/models:ro

services:
  scheduler: &scheduler
    <<: *service
    command: roost scheduler --listen 0.0.0.0:9004 --plaintext
    ports: ["127.0.0.1:9004:9004"]
    environment:
      <<: *environment
      ROOST_DATABASE: ${ROOST_POSTGRES_PASSWORD:+postgresql://roost:${ROOST_POSTGRES_PASSWORD}@postgres/roost}
    depends_on:
      postgres: {condition: service_healthy, required: false}
    volumes: ["state:/state"]
    healthcheck:
      <<: *health
      test: [CMD, roost, get, servers]

  standby:
    <<: *scheduler
    profiles: [standby]
    ports: ["127.0.0.1:9005:9004"]

  postgres:
    profiles: [standby]
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: roost
      POSTGRES_PASSWORD: ${ROOST_POSTGRES_PASSWORD:-} # It refuses to start with none.
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, roost]

  gateway:
    <<: *service
    command: roost gateway --listen 0.0.0.0:9000 --plaintext
    ports: ["127.0.0.1:9000:9000"]
    volumes: [*token]
    stop_grace_period: 35s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://gateway:9000/v2/health/ready', trust_env=False).raise_for_status()"]

  mlserver-0:
    <<: *service
    command: roost mlserver --work-dir /work --listen 0.0.0.0:8080
    volumes: ["work-0:/work"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://mlserver-0:8080/v2/health/live', trust_env=False).raise_for_status()"]

  agent-0:
    <<: *service
    command: roost agent --server mlserver --replica 0 --memory 2Gi --work-dir /work --attach mlserver-0:8080
    volumes: ["work-0:/work", *token, *models]
    depends_on: [mlserver-0]
    stop_grace_period: 35s
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "roost explain server mlserver | grep '^mlserver/0 '"]

  mlserver-1:
    <<: *service
    command: roost mlserver --work-dir /work --listen 0.0.0.0:8080
    volumes: ["work-1:/work"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import httpx; httpx.get('http://mlserver-1:8080/v2/health/live', trust_env=False).raise_for_status()"]

  agent-1:
    <<: *service
    command: roost agent --server mlserver --replica 1 --memory 2Gi --work-dir /work --attach mlserver-1:8080
    volumes: ["work-1:/work", *token, *models]
    depends_on: [mlserver-1]
    stop_grace_period: 35s
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "roost explain server mlserver | grep '^mlserver/1 '"]

volumes:
  state:
  database:
  work-0:
  work-1:
