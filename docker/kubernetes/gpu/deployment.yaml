apiVersion: apps/v1
kind: Deployment
metadata:
  name: pillarize
spec:
  # The autoscaler owns the number of replicas. An update takes one out first, so it needs no
  # spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # These would be variables named PILLARIZE_*, as the server's own settings are.
      enableServiceLinks: false
      # Longer than the server's 25 seconds of draining.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pillarize}
      containers:
        - name: server
          image: pillarize
          env:
            - {name: PILLARIZE_DEVICE, value: cuda}
            - {name: PILLARIZE_TLS_CERT, value: /etc/pillarize/tls/tls.crt}
            - {name: PILLARIZE_TLS_KEY, value: /etc/pillarize/tls/tls.key}
            # The pod's own address, which is IPv4 or IPv6 as the cluster is.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PILLARIZE_METRICS, value: "[$(POD_IP)]:9090"}
            - {name: PILLARIZE_ALLOW_PUBLIC_METRICS, value: "true"}
            - {name: PILLARIZE_LOG_FORMAT, value: json}
            # A client looks for new replicas only when a connection ends.
            - {name: PILLARIZE_MAX_CONNECTION_SECONDS, value: "60"}
            # Together, these keep the server well under the container's limit.
            - {name: PILLARIZE_MAX_MEMORY_BYTES, value: 1GiB}
            - {name: PILLARIZE_MAX_SHARED_BYTES, value: 256MiB}
            - {name: PILLARIZE_MAX_WORKSPACE_BYTES, value: 128MiB}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi, nvidia.com/gpu: 1}
          # The Unix socket never has TLS, so these work whatever the port demands.
          startupProbe:
            exec: {command: [pillarize-probe, "unix:/run/pillarize/socket"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            exec: {command: [pillarize-probe, "unix:/run/pillarize/socket"]}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [pillarize-probe, "unix:/run/pillarize/socket"]}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/pillarize}
            - {name: tls, mountPath: /etc/pillarize/tls, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: tls, secret: {secretName: pillarize-tls, defaultMode: 0440}}
