# One image for heads, GPU workers and MLflow's server. From the repository's root:
#   docker build --file cluster/Dockerfile --tag YOUR_IMAGE .
# torch's wheels bring CUDA, so a host needs only a driver that is new enough for CUDA 13.
FROM python:3.11-slim-bookworm

# `ray up` reaches workers with ssh and rsync, and KubeRay's probes use wget. Triton compiles C when it first runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client procps rsync sudo wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/maskfront
COPY pyproject.toml requirements.lock README.md ./
COPY platform platform
COPY workloads workloads
COPY search_spaces search_spaces
# The others are for the autoscaler on AWS and GCP, and for MLflow's database and buckets.
RUN pip install --no-cache-dir --constraint requirements.lock . \
    boto3 google-api-python-client google-cloud-storage psycopg2-binary

ENV HF_HOME=/models \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    HF_HUB_DISABLE_TELEMETRY=1 \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /root
