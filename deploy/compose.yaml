# A gate and its PostgreSQL. docs/install.md has the steps.
name: sayso

services:
  gate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        EXTRAS: ${SAYSO_EXTRAS:-}
    environment:
      SAYSO_DATABASE: postgresql://sayso@postgres/sayso
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
      SAYSO_AUDIT_KEY: ${SAYSO_AUDIT_KEY:?Set it in deploy/.env}
    env_file:
      - path: tools.env # the credentials that your tools read
        required: false
    volumes:
      - type: bind
        source: ${SAYSO_PROJECT:?Set it to the folder with sayso.toml}
        target: /project
        read_only: true
        bind:
          create_host_path: false
    ports:
      - 127.0.0.1:${SAYSO_PORT:-8700}:8700 # plain HTTP; a TLS proxy goes in front
    networks: [default, database]
    depends_on:
      postgres:
        condition: service_healthy
    init: true # reaps the children of MCP servers that the gate starts
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 65536
    stop_grace_period: 30s # writes in flight end first
    restart: unless-stopped

  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP: the server that fills a new volume answers only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sayso]
      interval: 5s
      start_period: 60s
    security_opt: ["no-new-privileges:true"]
    shm_size: 256m
    restart: unless-stopped

networks:
  database:
    internal: true

volumes:
  database:
