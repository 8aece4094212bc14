# Replicas that answer about the whole cluster. They wait for the Secrets carto-token and carto-tls,
# and take up a change of either without a restart.
apiVersion: v1
kind: ServiceAccount
metadata: {name: carto-server, namespace: carto}
---
apiVersion: v1
kind: Service
metadata: {name: carto-server, namespace: carto}
spec:
  selector: {app.kubernetes.io/name: carto-server}
  ipFamilyPolicy: PreferDualStack
  ports: [{name: https, port: 8000, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: carto-server, namespace: carto}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: carto-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: carto-server}
    spec:
      serviceAccountName: carto-server
      priorityClassName: carto
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: carto-server}}
      containers:
        - name: carto
          image: carto
          env:
            - {name: CARTO_KUBERNETES, value: "true"}
            - {name: CARTO_HOST, value: "::"}
            - {name: CARTO_TOKEN_FILE, value: /etc/carto/token/token}
            - {name: CARTO_TLS_CERT, value: /etc/carto/tls/tls.crt}
            - {name: CARTO_TLS_KEY, value: /etc/carto/tls/tls.key}
            - name: CARTO_FABRIC
              valueFrom: {configMapKeyRef: {name: carto-fabric, key: paths, optional: true}}
          ports: [{name: https, containerPort: 8000}]
          volumeMounts:
            - {name: token, mountPath: /etc/carto/token, readOnly: true}
            - {name: tls, mountPath: /etc/carto/tls, readOnly: true}
            - {name: fabric, mountPath: /etc/carto/fabric, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          # /healthz fails until the first full list, and never for a later outage of the API server.
          startupProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, periodSeconds: 30, timeoutSeconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: token, secret: {secretName: carto-token}}
        - {name: tls, secret: {secretName: carto-tls}}
        - {name: fabric, configMap: {name: carto-fabric, optional: true}}
