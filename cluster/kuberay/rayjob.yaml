# One sweep on a cluster of its own, which is deleted afterwards. If it fails, it is run again and resumes.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: maskfront-sweep
spec:
  entrypoint: maskfront sweep llada-gsm8k --out s3://YOUR_BUCKET/sweeps/llada-gsm8k --set workers.max=8
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
                - secretRef: {name: maskfront-settings, optional: true}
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
        rayStartParams:
          # Ray's name for the GPU chosen below, such as A100. `workers.accelerator` starts only groups that declare it.
          resources: '"{\"accelerator_type:YOUR_GPU\": 1}"'
        template:
          spec:
            # Choose one kind of GPU, and spot nodes, by your cloud's labels.
            # nodeSelector: {cloud.google.com/gke-spot: "true", cloud.google.com/gke-accelerator: nvidia-tesla-a100}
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
