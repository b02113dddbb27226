image:
  # Required. No image is published: build docker/Dockerfile and push it to your registry.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of steadyd.toml.
config: ""

gpu:
  # A node with fewer GPUs is unfit. With 0, `config` decides.
  expected: 0

# Runs, incidents and figures on each node's disk. See docs/history.md.
history:
  enabled: true
  # Such as 1GiB and 30d. If empty, `config` decides, or else they are 256MiB and 90d.
  maxSize: ""
  maxAge: ""
  # On the node. It must be new, empty or uid 65532's, and `helm uninstall` leaves it.
  path: /var/lib/steadyd-history
  # Only root can give that directory to uid 65532, so with privileged=false choose one of:
  #   emptyDir       not `path`: the history ends with the pod
  #   initContainer  `path`, handed over by a container with root, CHOWN, SETUID and SETGID
  #   hostPath       `path`, which you have given to uid 65532 on each node
  unprivileged: emptyDir

# More flags for `steadyd run`.
extraArgs: []
# As in a container's `env`. The enforcer gets them too, since STEADYD_ variables are configuration.
extraEnv: []
# For the daemon's pod and its container.
extraVolumes: []
extraVolumeMounts: []

# Only a privileged container gets the host's cgroup namespace and may open the kernel log.
# steadyd gives up root before it serves. With false it never has root or a capability, and loses
# each pod's stall causes, the kernel log and with it the fitness verdict, eBPF and the node's sockets.
privileged: true

# Empty where NVIDIA's runtime is the default one.
runtimeClassName: nvidia
# True where the GPU operator has cdi.nriPluginEnabled, which deletes that class. The operator must
# allow this namespace: see docs/install.md.
nri: false

# Runs on nodes where this label is "true", or on all if it is empty. From GPU operator 26.7 on,
# use nvidia.com/gpu.deploy.client: the operator then waits for steadyd to leave before an upgrade.
gpuNodeLabel: nvidia.com/gpu.present
nodeSelector: {}
# Every taint: a node is tainted for a fault, and steadyd has to see the repair.
tolerations:
  - {operator: Exists}
# The kubelet neither evicts nor turns away a pod of this class when the node is short of something.
priorityClassName: system-node-critical
# A ResourceQuota, without which some clusters refuse a system- class. GKE gets one regardless.
priorityQuota: false
podAnnotations: {}
podLabels: {}

# It has no role, and no pod mounts its token.
serviceAccount:
  create: true
  # If empty, the release's, or with create=false the namespace's default.
  name: ""
  annotations: {}

# The daemon may open no connection. Turn this off beside a service mesh's sidecar.
networkPolicy:
  enabled: true
  # Who may reach its port, as in a policy's `from`. If empty, the policy leaves that as it is.
  from: []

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
  # Alerts to leave out, such as `SteadydDown: true`.
  disabled: {}
  # Where your copy of docs/runbook.md is served. Each alert's runbook_url is this and its anchor.
  # If empty, Prometheus's external label steadyd_runbook gives the address.
  runbookUrl: ""
  # Also record dcgm-exporter's metric names, for what was built on them. See docs/dcgm.md.
  dcgmNames: false

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"

# A second, privileged DaemonSet that writes the node's kernel settings. See docs/policy.md.
enforce:
  enabled: false
  # More flags for `steadyd enforce`.
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 128Mi}
