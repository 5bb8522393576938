# Two replicas on PostgreSQL, behind nginx on http://127.0.0.1:8700. See docs/deployment.md.
name: isthmus

x-replica: &replica
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 35s
  environment:
    ISTHMUS_DATABASE: postgresql://isthmus@postgres/isthmus
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a password in .env}
    ISTHMUS_SECRET_KEY: ${ISTHMUS_SECRET_KEY:?Put a key of 32 characters or more in .env}
    ANTHROPIC_API_KEY:
    # Only nginx can reach a replica, so what it says of the client can be believed.
    FORWARDED_ALLOW_IPS: "*"
  volumes:
    - ./isthmus.yaml:/srv/isthmus/isthmus.yaml:ro
    - ./cards:/srv/isthmus/cards:ro
    - ./policies:/srv/isthmus/policies:ro
  depends_on:
    postgres: {condition: service_healthy}

services:
  one: *replica
  two: *replica

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: isthmus
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a password in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=isthmus]
      interval: 2s
      retries: 30

  nginx:
    image: nginx:stable
    restart: unless-stopped
    ports:
      - 127.0.0.1:8700:8700
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      # It looks their addresses up only when it starts.
      one: {condition: service_healthy, restart: true}
      two: {condition: service_healthy, restart: true}

volumes:
  postgres:
