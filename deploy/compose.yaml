# The server on one Docker engine, with each space in a container beside it. See docs/deployment.md.
name: agent-spaces

services:
  server:
    image: agent-spaces
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: serve --host 0.0.0.0 --backend docker ${AGENT_SPACES_FLAGS:-}
    environment:
      AGENT_SPACES_API_KEY: ${AGENT_SPACES_API_KEY:?Set it, as to the output of openssl rand -hex 32}
    # It speaks plain HTTP, so beyond loopback it needs a proxy with TLS.
    ports: ["127.0.0.1:${AGENT_SPACES_PORT:-7878}:7878"]
    volumes:
      - data:/data
      # Whoever has this socket is root on the engine's machine. Spaces never get it.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    # The socket's group, which is 0 in Docker Desktop.
    group_add: ["${DOCKER_GID:-0}"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # It reaps what MCP servers leave behind.
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7878/health').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      # The first start builds the spaces' image.
      start_period: 10m

volumes:
  data:
