{{- $history := .Values.history | default dict }}
{{- $keepsHistory := ne (toString $history.enabled) "false" }}
{{- $store := $history.unprivileged | default "emptyDir" }}
{{- if .Values.privileged }}{{ $store = "hostPath" }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "steadyd.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- include "steadyd.daemonSet" (list . "daemon") | nindent 2 }}
      hostPID: true
      {{- if and .Values.runtimeClassName (not .Values.nri) }}
      runtimeClassName: {{ .Values.runtimeClassName }}
      {{- end }}
      # Open NVML handles block a driver upgrade and a MIG change. NotIn also admits a node without
      # the label. Operators before 26.7 pause only their own components, such as the device plugin.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- range list "client" "device-plugin" }}
                  - key: nvidia.com/gpu.deploy.{{ . }}
                    operator: NotIn
                    values: [paused-for-driver-upgrade, paused-for-mig-change]
                  {{- end }}
      securityContext:
        # Renewed certificates are read after root is given up.
        fsGroup: 65532
      {{- if and $keepsHistory (eq $store "initContainer") }}
      initContainers:
        # The worker gives an empty directory to uid 65532, becomes that user, and ends with its input.
        - name: history
          {{- include "steadyd.image" . | nindent 10 }}
          args: [history-worker, /var/lib/steadyd-history]
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN, SETUID, SETGID]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: steadyd-history, mountPath: /var/lib/steadyd-history}
      {{- end }}
      containers:
        - name: steadyd
          {{- include "steadyd.image" . | nindent 10 }}
          args:
            - run
            - --config=/etc/steadyd/steadyd.toml
            - --path.rootfs=/host
            - --path.procfs=/host/proc
            - --path.sysfs=/host/sys
            {{- if $keepsHistory }}
            - --path.history=/var/lib/steadyd-history
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - --web.config.file=/etc/steadyd-web/web.yml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- /* Every GPU, without taking one from the scheduler. */}}
          {{- $variables := dict "NVIDIA_VISIBLE_DEVICES" "all" }}
          {{- with (.Values.gpu).expected }}
          {{- $_ := set $variables "STEADYD_GPU__EXPECTED" (int . | toString) }}
          {{- end }}
          {{- if not $keepsHistory }}{{ $_ := set $variables "STEADYD_HISTORY__ENABLED" "false" }}{{ end }}
          {{- with $history.maxSize }}{{ $_ := set $variables "STEADYD_HISTORY__MAX_SIZE" . }}{{ end }}
          {{- with $history.maxAge }}{{ $_ := set $variables "STEADYD_HISTORY__MAX_AGE" . }}{{ end }}
          {{- include "steadyd.env" (list . $variables) | nindent 10 }}
          ports:
            - {name: metrics, containerPort: 19841}
          {{- range $probe, $path := dict "livenessProbe" "/-/healthy" "readinessProbe" "/-/ready" }}
          {{ $probe }}:
            {{- if $.Values.webConfigSecret }}
            # The kubelet has neither a password nor a client certificate.
            tcpSocket: {port: metrics}
            {{- else }}
            httpGet: {port: metrics, path: {{ $path }}}
            {{- end }}
            # A stalled node is when steadyd's history matters most.
            timeoutSeconds: 10
            failureThreshold: 12
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
            runAsUser: 0
            {{- else }}
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            # Without propagation, this would pin mounts that the host has dropped. It has /dev/kmsg.
            - {name: root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # readOnly does not reach the mounts below a mount.
            - {name: proc, mountPath: /host/proc, readOnly: true}
            # The pod's own /sys can lack RDMA devices, which belong to a network namespace.
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: sockets, mountPath: /run/steadyd}
            {{- if $keepsHistory }}
            - {name: steadyd-history, mountPath: /var/lib/steadyd-history}
            {{- end }}
            - {name: config, mountPath: /etc/steadyd, readOnly: true}
            {{- if .Values.webConfigSecret }}
            - {name: web, mountPath: /etc/steadyd-web, readOnly: true}
            {{- end }}
            {{- if .Values.nri }}
            - {name: toolkit-ready, mountPath: /run/toolkit-ready, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: root, hostPath: {path: /}}
        - {name: proc, hostPath: {path: /proc}}
        - {name: sys, hostPath: {path: /sys}}
        {{- if .Values.privileged }}
        - {name: sockets, hostPath: {path: /run/steadyd, type: DirectoryOrCreate}}
        {{- else }}
        # Only root could write the directory that the kubelet makes on the host.
        - {name: sockets, emptyDir: {}}
        {{- end }}
        {{- if and $keepsHistory (eq $store "emptyDir") }}
        - {name: steadyd-history, emptyDir: {}}
        {{- else if $keepsHistory }}
        # The kubelet makes it for root, and steadyd hands it over before it gives root up.
        - name: steadyd-history
          hostPath:
            path: {{ $history.path | default "/var/lib/steadyd-history" | quote }}
            type: DirectoryOrCreate
        {{- end }}
        - {name: config, configMap: {name: {{ include "steadyd.name" . }}}}
        {{- with .Values.webConfigSecret }}
        - {name: web, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- if .Values.nri }}
        # A container made before the NRI plugin is up would never get NVML. The kubelet holds the
        # pod back until this file exists, which the operator writes once the plugin has worked.
        - {name: toolkit-ready, hostPath: {path: /run/nvidia/validations/toolkit-ready, type: File}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
