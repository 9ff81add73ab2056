# A whole site on one Linux machine. docs/deploy.md explains it.
# Everything shares the host's network and listens on 127.0.0.1, except the broker once BROKER_HOST names this machine.
name: spanward

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-spanward: &spanward
  <<: *service
  image: spanward
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  volumes: [site:/var/lib/spanward, cache:/var/cache/spanward]
  depends_on: &after-setup
    setup: { condition: service_completed_successfully }

services:
  setup:
    <<: *spanward
    build: { context: .., dockerfile: deploy/Dockerfile }
    restart: "no"
    depends_on: {}
    volumes: [site:/var/lib/spanward, provisioning:/provisioning]
    environment: { BROKER_HOST: "${BROKER_HOST:-127.0.0.1}" }
    entrypoint: [sh, -ec]
    command:
      - |
        if [ ! -f site.toml ]; then
          spanward init . --host "$$BROKER_HOST"
          printf '\n[cloud.influxdb]\nurl = "http://127.0.0.1:8086"\n' >> site.toml
        fi
        spanward init .
        spanward grafana --config site.toml --out /provisioning --seen-as /etc/grafana/provisioning

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2
    user: "1000"
    entrypoint: [mosquitto, -c, /var/lib/spanward/broker/mosquitto.conf]
    command: []
    volumes: [site:/var/lib/spanward:ro]
    depends_on: *after-setup

  influxdb:
    <<: *service
    image: influxdb:1.8
    user: influxdb
    environment:
      INFLUXDB_HTTP_BIND_ADDRESS: 127.0.0.1:8086
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_REPORTING_DISABLED: "true"
    volumes: [influxdb:/var/lib/influxdb]

  grafana:
    <<: *service
    image: grafana/grafana:12.2.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes: [grafana:/var/lib/grafana, provisioning:/etc/grafana/provisioning:ro]
    depends_on: *after-setup

  cloud:
    <<: *spanward
    command: [cloud, --config, site.toml]
    environment: { GRAFANA_TOKEN: "${GRAFANA_TOKEN:-}" }
    stop_grace_period: 1m

  gateway:
    <<: *spanward
    command: [gateway, --config, site.toml]

  sim:
    <<: *spanward
    command: [sim, --config, site.toml]
    profiles: [simulated]

volumes: { site: {}, cache: {}, provisioning: {}, influxdb: {}, grafana: {} }
