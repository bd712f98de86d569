# A CPU head, and spot GPU workers from zero. Fill in each YOUR_..., then: ray up cluster/aws.yaml
# No node has a public address, so run that from within the VPC or over a VPN.
cluster_name: maskfront
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true
  cache_stopped_nodes: false  # Spot instances cannot be stopped.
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
  head:
    resources: {CPU: 0}  # Keeps models and scorers off it.
    node_config:
      InstanceType: m6i.xlarge
      ImageId: YOUR_AMI  # With Docker and NVIDIA's driver and container toolkit, such as a Deep Learning Base AMI.
      # May launch instances, pass them the workers' role, pull the image, and use the bucket of --out.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      NetworkInterfaces: &private
        - DeviceIndex: 0
          AssociatePublicIpAddress: false
          SubnetId: YOUR_SUBNET  # Private, with a NAT gateway for downloads.
          # Admits its own members, and SSH from you. The group that Ray would make opens SSH to everyone.
          Groups: [YOUR_SECURITY_GROUP]
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
      MetadataOptions: {HttpTokens: required}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1, "accelerator_type:L40S": 1}
    node_config:
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: YOUR_AMI
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}  # May pull the image.
      NetworkInterfaces: *private
      BlockDeviceMappings: *disk
      MetadataOptions: {HttpTokens: required}

initialization_commands:
  # The model cache, on EFS: a new worker reads the weights from there. Without it, each downloads its own.
  - command -v mount.nfs4 || (sudo apt-get update && sudo apt-get install --yes nfs-common)
  - sudo mkdir -p /models
  - mountpoint -q /models || sudo mount -t nfs4 -o nfsvers=4.1,hard,noresvport YOUR_EFS_HOST:/ /models
  - aws ecr get-login-password | docker login --username AWS --password-stdin YOUR_REGISTRY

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
