# The server. Change the image and the bucket, and make the secret first:
#   kubectl create secret generic tlstream-server --from-env-file=server.env
# where server.env sets TLSTREAM_TOKEN, and AWS_* credentials that need only read the store.
# To take labels over HTTP, they must write to it too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tlstream-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tlstream-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tlstream-server}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: tlstream:0.3.0
          command: [tlstream, serve, "s3://models/wine", --host=0.0.0.0, --port=8000]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          envFrom:
            - secretRef: {name: tlstream-server}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: tlstream-server
spec:
  selector: {app.kubernetes.io/name: tlstream-server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tlstream-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tlstream-server}
