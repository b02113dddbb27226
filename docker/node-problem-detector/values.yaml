# For Delivery Hero's node-problem-detector chart, 2.4.1. This release sets only steadyd's
# condition, so it can run beside a detector that the cluster already has.
image:
  # Required: where you pushed this folder's image.
  repository: ""
  tag: 0.2.0

settings:
  log_monitors: []
  custom_plugin_monitors: [/config/steadyd.json]

# The nodes that steadyd's chart chooses by default.
nodeSelector:
  nvidia.com/gpu.present: "true"
# It has to stay on a node that was tainted for its condition, to clear that.
tolerations:
  - {operator: Exists}

# Any user may ask the daemon.
securityContext:
  privileged: false
  runAsNonRoot: true
  runAsUser: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The directory, since a daemon that restarts makes a new socket.
extraVolumes:
  - {name: steadyd, hostPath: {path: /run/steadyd, type: DirectoryOrCreate}}
extraVolumeMounts:
  - {name: steadyd, mountPath: /run/steadyd, readOnly: true}
