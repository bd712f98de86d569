# Serves what `maskfront publish` registered, within the Kubernetes cluster, at maskfront-serve-svc:8000.
# The Secret maskfront-settings must hold MLFLOW_TRACKING_URI and MASKFRONT_API_KEY.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: maskfront
spec:
  serveConfigV2: |
    applications:
      - name: maskfront
        import_path: maskfront.serving.app:build
        args: {name: YOUR_PUBLISHED_NAME, gpus: 1}
        deployments:
          - name: Server
            autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 16}
            graceful_shutdown_timeout_s: 120
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}  # Keeps models and scorers off it.
      template:
        spec:
          containers:
            - name: ray
              image: YOUR_IMAGE  # Built from cluster/Dockerfile.
              envFrom: &settings
                - secretRef: {name: maskfront-settings}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
              volumeMounts: &mounts
                - {name: models, mountPath: /models}
          volumes: &volumes
            - {name: models, persistentVolumeClaim: {claimName: maskfront-models}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            # Choose one kind of GPU by your cloud's labels.
            # nodeSelector: {cloud.google.com/gke-accelerator: nvidia-tesla-a100}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: YOUR_IMAGE
                envFrom: *settings
                resources:
                  limits: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
                volumeMounts: *mounts
            volumes: *volumes
