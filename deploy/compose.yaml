# WATCHMAN_UPSTREAM=https://api.openai.com/v1 docker compose -f deploy/compose.yaml up --build
#
# The guard is on port 8080, Grafana on 3000 and Prometheus on 9090, all on loopback only.
name: watchman-guard

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  guard:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # Those without a value are passed on from your shell, if they are set there.
      WATCHMAN_UPSTREAM:
      WATCHMAN_UPSTREAM_KEY:
      WATCHMAN_PROXY_KEY:
      WATCHMAN_WORKERS: ${WATCHMAN_WORKERS:-2}
      WATCHMAN_STORE: redis://redis:6379
      WATCHMAN_POLICY: /etc/watchman/policy.yaml
    volumes:
      # A folder, since a mounted file does not follow an editor that replaces it.
      - ./kubernetes/policy:/etc/watchman:ro
    read_only: true
    tmpfs: [/tmp]
    ports: ["127.0.0.1:8080:8080"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    networks: [default, store]
    # Streams get 120 seconds to end.
    stop_grace_period: 130s
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *confined
    image: redis:8-alpine
    user: redis
    # It has no password, so it is on a network that only the guard joins.
    command: [redis-server, /etc/redis.conf, --protected-mode, "no"]
    networks: [store]
    volumes:
      - ./kubernetes/redis.conf:/etc/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 60s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      # Anyone who reaches the port can look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/watchman.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/watchman.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/watchman.yaml:ro
      - ./grafana/dashboard.json:/etc/dashboards/watchman.json:ro
    ports: ["127.0.0.1:3000:3000"]

networks:
  store: {internal: true}

volumes:
  redis:
  prometheus:
