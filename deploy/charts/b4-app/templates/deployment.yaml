{{- $postgres := .Values.postgres.secretName }}
{{- $selector := include "b4.selector" . | fromJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "b4.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if $postgres }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    # The old Pod must leave the SQLite file before the new one opens it.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.podLabels | toJson }}
      {{- /* The checksum replaces the Pods when a secret changes. */}}
      annotations: {{ merge (dict "checksum/secrets" (toJson .Values.secrets | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "b4.account" . }}
      automountServiceAccountToken: {{ .Values.automountServiceAccountToken }}
      # Links would put variables such as B4_APP_PORT among the server's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds .Values.drainSeconds .Values.cleanupSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if $postgres }}
      # Given an empty URL, the server would use SQLite in a folder that goes with the Pod.
      initContainers:
        - name: check-database-url
          image: {{ include "b4.image" .Values.image }}
          imagePullPolicy: {{ quote .Values.image.pullPolicy }}
          command: [sh, -c, ': "${B4_DATABASE_URL:?is empty in the Secret of postgres.secretName}"']
          env:
            - {{ include "b4.database" .Values.postgres }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
        {{- $hasOwnFolder := or .Values.env.B4_WORKSPACE_DIR .Values.secrets.B4_WORKSPACE_DIR }}
        {{- if not (or .Values.persistence.sharedClaim .Values.persistence.allowTemporary $hasOwnFolder) }}
        # Only the image knows whether the app has a workspace.
        - name: check-workspace
          image: {{ include "b4.image" .Values.image }}
          imagePullPolicy: {{ quote .Values.image.pullPolicy }}
          command:
            - sh
            - -c
            - >-
              [ ! -d workspace ] || { echo "The app has a workspace, which each Pod would keep to itself and lose.
              Set persistence.sharedClaim to a ReadWriteMany claim, or accept that with
              persistence.allowTemporary=true." >&2; exit 1; }
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
        {{- end }}
      {{- end }}
      containers:
        - name: app
          image: {{ include "b4.image" .Values.image }}
          imagePullPolicy: {{ quote .Values.image.pullPolicy }}
          # The Pod's status then says why the server refused to start.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: 8000}
          env:
            # Stated here so that a Secret made from a local .env file cannot change them.
            - {name: HOST, value: "0.0.0.0"}
            - {name: PORT, value: "8000"}
            - {name: B4_DATA_DIR, value: /data}
            - {name: B4_DRAIN_SECONDS, value: {{ int .Values.drainSeconds | quote }}}
            - {name: B4_CLEANUP_SECONDS, value: {{ int .Values.cleanupSeconds | quote }}}
            {{- if $postgres }}
            - {{ include "b4.database" .Values.postgres }}
            {{- end }}
            {{- range $name := list "B4_STORE" "B4_ALLOW_OPEN" }}
            {{- if not (or (hasKey $.Values.env $name) (hasKey $.Values.secrets $name)) }}
            - {name: {{ $name }}, value: ""}
            {{- end }}
            {{- end }}
            {{- /* Kubernetes expands $(NAME) in a value, and reads $$ as $. */}}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ replace "$" "$$" $value | quote }}}
            {{- end }}
          envFrom:
            {{- range .Values.envFrom }}
            - {{ toJson . }}
            {{- end }}
            {{- with .Values.secretName }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
            {{- if .Values.secrets }}
            - secretRef: {name: {{ printf "%s-env" .Release.Name | quote }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div (add1 .Values.startupSeconds) 2 }}
          # Liveness leaves the database out: a restart does not mend an outage, and it ends every run.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if .Values.preStopSeconds }}
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ int .Values.preStopSeconds | quote }}]
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: home, mountPath: /home/app}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.persistence.sharedClaim }}
          persistentVolumeClaim:
            claimName: {{ quote .Values.persistence.sharedClaim }}
          {{- else if $postgres }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default .Release.Name | quote }}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: home, emptyDir: {}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
