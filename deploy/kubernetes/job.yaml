# The job, for KubeRay 1.6 or later. Change the image, the topics and the bucket, and make the secret first:
#   kubectl create secret generic tlstream-job --from-env-file=job.env
# where job.env sets TLSTREAM_KAFKA_PASSWORD, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tlstream-job
data:
  job.toml: |
    source = "kafka://kafka:9093/white"
    target = "kafka://kafka:9093/red"
    labels = "kafka://kafka:9093/tastings"
    id = "id"
    label = "quality"
    task = "classify"
    store = "s3://models/wine"
    workers = 4

    [kafka]
    user = "tlstream"
    sasl_mechanism = "SCRAM-SHA-512"
    group = "tlstream-wine"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tlstream
spec:
  entrypoint: tlstream run /etc/tlstream/job.toml
  # The driver dies with the head. Each retry is a new cluster, and the job resumes from the store.
  backoffLimit: 100
  # In this mode a lost head fails the job at once, which is retried. In the default mode the job may instead fail
  # with JobStatusCheckTimeoutExceeded, which KubeRay never retries.
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "120"
  rayClusterSpec:
    # As in the image: docker run --rm tlstream:0.3.0 ray --version
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        # The driver and the learner run here. With no CPU to claim, the shards go to the workers.
        num-cpus: "0"
      template:
        spec:
          # A head that came back in place would be empty. A failed one makes KubeRay retry the job.
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: tlstream:0.3.0
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              envFrom:
                - secretRef: {name: tlstream-job}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              readinessProbe: &head-probe
                httpGet: {path: /api/gcs_healthz, port: 8265}
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              livenessProbe: *head-probe
              volumeMounts:
                - {name: job, mountPath: /etc/tlstream, readOnly: true}
          volumes:
            - name: job
              configMap: {name: tlstream-job}
    workerGroupSpecs:
      - groupName: shards
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams:
          num-cpus: "2"
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *pod-security
            containers:
              - name: worker
                image: tlstream:0.3.0
                securityContext: *container-security
                envFrom:
                  - secretRef: {name: tlstream-job}
                resources:
                  requests: {cpu: "2", memory: 3Gi}
                  limits: {memory: 3Gi}
                readinessProbe: &worker-probe
                  httpGet: {path: /api/local_raylet_healthz, port: 52365}
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 12
                livenessProbe: *worker-probe
