# A CPU head, and spot GPU workers from zero. Fill in each YOUR_..., then: ray up cluster/gcp.yaml
# No node has a public address, so run that from within the VPC or over a VPN.
cluster_name: maskfront
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: YOUR_PROJECT
  region: us-central1
  availability_zone: us-central1-a
  use_internal_ips: true
auth:
  ssh_user: ubuntu

docker:
  image: YOUR_IMAGE  # Built from cluster/Dockerfile.
  container_name: maskfront
  run_options:
    - --ulimit=nofile=65536:65536
    - --volume=/models:/models
    - --env=HF_TOKEN_PATH=/tmp/maskfront/hf_token  # Read in place of HF_TOKEN, if it is there.
    # - --env=MLFLOW_TRACKING_URI=http://YOUR_MLFLOW_HOST:5000
  worker_run_options: [--gpus=all]

# For a gated or private model, send every node the token that `hf auth login` stored on your machine:
# file_mounts: {/tmp/maskfront/hf_token: ~/.cache/huggingface/token}

head_node_type: head
available_node_types:
  head:  # Ray gives it a service account of its own making, which needs access to the image and the bucket.
    resources: {CPU: 0}  # Keeps models and scorers off it.
    node_config:
      machineType: n2-standard-4
      # With Cloud NAT for downloads. Left out, Ray would give each node a public address.
      networkInterfaces: &private
        - subnetwork: projects/YOUR_PROJECT/regions/us-central1/subnetworks/YOUR_SUBNET
      disks: &disk
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            sourceImage: YOUR_DISK_IMAGE  # With Docker and NVIDIA's driver and container toolkit.
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 12, GPU: 1, "accelerator_type:A100": 1}
    node_config:
      machineType: a2-highgpu-1g
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: DELETE, onHostMaintenance: TERMINATE}
      serviceAccounts:
        - email: YOUR_WORKER_ACCOUNT  # May pull the image.
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]
      networkInterfaces: *private
      disks: *disk

initialization_commands:
  # The model cache, on Filestore: a new worker reads the weights from there. Without it, each downloads its own.
  - command -v mount.nfs || (sudo apt-get update && sudo apt-get install --yes nfs-common)
  - sudo mkdir -p /models
  - mountpoint -q /models || sudo mount -t nfs -o hard YOUR_FILESTORE_HOST:/YOUR_SHARE /models
  - gcloud auth configure-docker --quiet YOUR_REGISTRY

# The image has everything. Left out, these would be Ray's defaults, which install a nightly build.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
