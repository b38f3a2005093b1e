{{- $variables := merge (dict) .Values.env .Values.secrets }}
{{- if .Values.postgres.secretName }}
{{- if ne ($variables.B4_STORE | default "postgres") "postgres" }}
{{- fail "B4_STORE would override postgres.secretName. Remove one of them." }}
{{- end }}
{{- else if .Values.persistence.sharedClaim }}
{{- fail "persistence.sharedClaim needs Postgres, since SQLite is not safe on a network file system. Use persistence.existingClaim." }}
{{- else if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}
{{- fail "Several replicas, or an autoscaler, need Postgres: set postgres.secretName. With SQLite only one process may serve the threads." }}
{{- end }}
{{- with .Values.autoscaling }}
{{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas." }}
{{- end }}
{{- if and .enabled (not (dig "requests" "cpu" "" $.Values.resources)) (not (dig "limits" "cpu" "" $.Values.resources)) }}
{{- fail "The autoscaler measures against resources.requests.cpu, which is not set." }}
{{- end }}
{{- end }}
{{- range $name, $instead := dict "B4_DATABASE_URL" "postgres.secretName" "B4_DRAIN_SECONDS" "drainSeconds" "B4_CLEANUP_SECONDS" "cleanupSeconds" "B4_DATA_DIR" "persistence" "PORT" "service.port" "HOST" "ingress.host" }}
{{- if hasKey $variables $name }}
{{- fail (printf "The chart sets %s. Use %s." $name $instead) }}
{{- end }}
{{- end }}
{{- if and (or .Values.ingress.enabled (ne .Values.service.type "ClusterIP")) (not (include "b4.gate" .)) }}
{{- fail (printf "%s needs a gate, or anyone could run the app's tools. Set secrets.B4_API_KEY, or gate=key if a Secret of yours holds B4_API_KEY, or gate=app if the app has Config(auth=), middleware or a thread policy. To serve with none, use --set-string env.B4_ALLOW_OPEN=true." (ternary "An Ingress" (printf "A %s Service" .Values.service.type) .Values.ingress.enabled)) }}
{{- end }}
