image:
  # Required. No image is published: build docker/Dockerfile and push it to your registry.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of steadyd.toml.
config: ""

# Only a privileged container gets the host's cgroup namespace and may open the kernel log.
# steadyd gives up root before it serves. With false it never has root or a capability, and loses
# each pod's stall causes, the kernel log's Xids, eBPF and the reporter's socket.
privileged: true

# Empty where NVIDIA's runtime is the default one.
runtimeClassName: nvidia

# Runs on nodes where this label is "true", or on all if it is empty. From GPU operator 26.7 on,
# use nvidia.com/gpu.deploy.client: the operator then waits for steadyd to leave before an upgrade.
gpuNodeLabel: nvidia.com/gpu.present
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
priorityClassName: ""
podAnnotations: {}

# No CPU limit: throttling would show up as the node's wake-up delay.
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 256Mi}

# A Secret with a key web.yml, for --web.config.file. Its keys appear in /etc/steadyd-web.
webConfigSecret: ""

# These two need the Prometheus operator. kube-prometheus-stack selects by `release: ITS-NAME`.
podMonitor:
  enabled: true
  labels: {}
  # Added to the endpoint, such as scheme, tlsConfig and basicAuth.
  endpoint:
    interval: 15s
rules:
  enabled: true
  labels: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"

# A second, privileged DaemonSet that writes the node's kernel settings. See docs/policy.md.
enforce:
  enabled: false
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 128Mi}
