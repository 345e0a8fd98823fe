# The server. Its spaces run on Docker or Kubernetes, in an image of their own (guest/Dockerfile).
# From the repository's root: docker build -f deploy/Dockerfile -t agent-spaces .
ARG NODE_IMAGE=docker.io/library/node:24-slim
ARG BUILD_IMAGE=$NODE_IMAGE

FROM $BUILD_IMAGE AS build
WORKDIR /app
COPY . .
# The Kubernetes client is an optional peer, which pruning would remove. Only bubblewrap uses the host's Bun.
RUN npm ci --ignore-scripts --no-audit --no-fund \
  && npm run build \
  && npm pkg set "dependencies.@kubernetes/client-node=*" \
  && npm pkg delete devDependencies peerDependencies peerDependenciesMeta optionalDependencies \
  && npm prune --ignore-scripts --no-audit --no-fund \
  && mkdir -p /out/app /out/data /out/usr/local/bin \
  && mv dist node_modules package.json LICENSE /out/app \
  && ln -s /app/dist/cli/main.js /out/usr/local/bin/agent-spaces

FROM $NODE_IMAGE
COPY --from=build /out/app /app
COPY --from=build /out/usr/local/bin /usr/local/bin
COPY --from=build --chown=1000:1000 /out/data /data
USER 1000:1000
# Below /app, so that a tools module here can import "agent-spaces". Mount agent-spaces.json here too.
WORKDIR /app/config
# The data folder is then /data/agent-spaces, for `keys` as for `serve`.
ENV XDG_DATA_HOME=/data
EXPOSE 7878
ENTRYPOINT ["agent-spaces"]
CMD ["serve", "--host", "0.0.0.0"]
