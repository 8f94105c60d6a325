{{- $release := include "muster.name" . }}
{{- $clusterName := include "muster.clusterName" . }}
{{- range $group := include "muster.groups" . | fromJsonArray }}
{{- $metadata := dict "root" $ "name" .name "namespace" $.Release.Namespace }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "muster.metadata" $metadata }}
spec:
  replicas: {{ int .replicas }}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (dict) .selector ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $release }}
      priorityClassName: {{ $.Values.priorityClassName | default $clusterName | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: muster
          image: {{ include "muster.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - --config=/etc/muster/config.yaml
            - --scheduler-name={{ include "muster.schedulerNames" $ | fromJsonArray | join "," }}
            {{- with .shards }}
            - --shard={{ sortAlpha . | join "," }}
            {{- end }}
            - --leader-elect=true
            - --leader-elect-resource-namespace={{ include "muster.leaseNamespace" $ }}
            - --leader-elect-resource-name={{ .lease }}
            - --admission-service={{ $.Release.Namespace }}/{{ $release }}
            - -v={{ int $.Values.verbosity }}
            {{- range $.Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: MUSTER_IMAGE
              value: {{ include "muster.image" $ | quote }}
            {{- with $.Values.image.pullSecrets }}
            - name: MUSTER_PULL_SECRETS
              value: {{ join "," . | quote }}
            {{- end }}
            - name: MUSTER_WEBHOOK
              value: {{ quote $clusterName }}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            {{- with $.Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $release }}-config}
        {{- with $.Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- if .affinity }}
        {{- toYaml .affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml .selector | nindent 20 }}
        {{- end }}
---
apiVersion: v1
kind: Service
{{ include "muster.metadata" (merge (dict "labels" (dict "muster.scheduler/job" .job)) $metadata) }}
spec:
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - {name: https, port: 10259, targetPort: https}
{{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" $metadata }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "muster.metadata" (dict "root" . "name" $clusterName) }}
value: 1000000000
description: For the muster scheduler's own pods.
{{- end }}
