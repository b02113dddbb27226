# steadyd with Prometheus, Alertmanager and Grafana, for one machine. See docs/install.md.
name: steadyd

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  steadyd:
    <<: *service
    build: &build
      context: ..
      dockerfile: docker/Dockerfile
      args: [PREBUILT]
    command:
      - run
      - --config=/etc/steadyd/steadyd.toml
      - --path.rootfs=/host
      - --path.procfs=/host/proc
      - --path.sysfs=/host/sys
      - --path.history=/var/lib/steadyd-history
    ports: ["127.0.0.1:19841:19841"]
    pid: host
    cgroup: host
    read_only: true
    # Docker gives capabilities only to root. steadyd gives up both before it serves.
    user: "0"
    cap_add: [SETUID, SETGID, SYSLOG, BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
    # Docker's AppArmor profile hides the environment of processes outside containers.
    security_opt: ["no-new-privileges:true", "apparmor=unconfined"]
    devices: ["/dev/kmsg:/dev/kmsg:r"]
    volumes:
      - /:/host:ro,rslave
      # Before Docker 25, `ro` does not reach the mounts below a mount.
      - /proc:/host/proc:ro
      - /sys:/host/sys:ro
      - /run/steadyd:/run/steadyd
      # A new volume takes its owner from the image's directory, so this needs no CHOWN.
      - history:/var/lib/steadyd-history
      - ./compose/steadyd.toml:/etc/steadyd/steadyd.toml:ro
    environment:
      NVIDIA_VISIBLE_DEVICES: all
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, utility]}

  # Writes the host's kernel settings, and so starts only with `--profile enforce`.
  enforce:
    profiles: [enforce]
    restart: unless-stopped
    build: *build
    command:
      - enforce
      - --config=/etc/steadyd/steadyd.toml
      - --path.rootfs=/host
      - --path.state=/var/lib/steadyd
    network_mode: none
    read_only: true
    user: "0"
    # Otherwise /proc/sys and /sys are read-only.
    privileged: true
    volumes:
      - /:/host:ro,rslave
      - /var/lib/steadyd:/var/lib/steadyd
      # `steadyd hold` asks the daemon whether it has released the GPUs.
      - /run/steadyd:/run/steadyd:ro
      - ./compose/steadyd.toml:/etc/steadyd/steadyd.toml:ro

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../alerts:/etc/prometheus/alerts:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alerts/examples/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/steadyd/steadyd-node.json
    volumes:
      - ./compose/datasource.yml:/etc/grafana/provisioning/datasources/steadyd.yml:ro
      - ../dashboards/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards/json:/var/lib/grafana/dashboards/steadyd:ro
      - grafana:/var/lib/grafana

volumes:
  alertmanager:
  grafana:
  history:
  prometheus:
