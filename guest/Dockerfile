# The default image of the Docker backend, which builds it on first use.
FROM docker.io/oven/bun:1.5-slim
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates curl git procps ripgrep \
    python3 python3-pip python3-venv python3-numpy python3-pandas python3-matplotlib \
  && rm -rf /var/lib/apt/lists
