# A demonstration cluster: `docker compose up`, then open http://127.0.0.1:8480/. See docs/compose.md.

x-container: &container
  image: ${COMPOSE_PROJECT_NAME:-driftpeer}-testbed
  pull_policy: never
  volumes: [data:/data]
  healthcheck: # these listen on the container's own address, and not on loopback
    test: DRIFTPEER_HTTP=$$HOSTNAME:8470 healthcheck
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  seed:
    <<: *container
    build:
      context: .
      args: [BASE_IMAGE]
    pull_policy: build
    command: compose peer /data
    ports: ["127.0.0.1:${DRIFTPEER_API_PORT:-8470}:8470"]

  peer:
    <<: *container
    command: compose peer /data --join seed:7470
    depends_on: [seed]
    deploy:
      replicas: 7

  dashboard:
    <<: *container
    command: compose dashboard /data --url http://127.0.0.1:${DRIFTPEER_DASHBOARD_PORT:-8480}/
    depends_on: [seed]
    ports: ["127.0.0.1:${DRIFTPEER_DASHBOARD_PORT:-8480}:8470"]

volumes:
  data:
