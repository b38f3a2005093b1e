# The server with Postgres. Copy it to the root of an app; see docs/how-to/deploy.md.
services:
  app:
    build: .b4/build/server
    ports: ["127.0.0.1:${APP_PORT:-8000}:8000"]
    environment:
      B4_DATABASE_URL: postgresql://app:${POSTGRES_PASSWORD:?}@db/app
      B4_API_KEY: ${B4_API_KEY:?} # in a container, the server does not start without a gate
      OPENAI_API_KEY: ${OPENAI_API_KEY:?}
    volumes: ["app-data:/data"]
    stop_grace_period: 30s # runs get 25 s to finish
    depends_on:
      db: { condition: service_healthy }
  db:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["db-data:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "app"]
      interval: 2s
      retries: 30
volumes:
  app-data:
  db-data:
