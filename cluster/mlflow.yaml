# MLflow on PostgreSQL, with its artifacts in a bucket. Clients need no access to either.
#   export MASKFRONT_IMAGE=YOUR_IMAGE ARTIFACTS=s3://YOUR_BUCKET/mlflow POSTGRES_PASSWORD=...
#   docker compose --file cluster/mlflow.yaml up --detach
# MLflow asks for no password. It listens on loopback, unless PRIVATE_IP gives this machine's address in the VPC.
name: maskfront

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 20
    restart: unless-stopped

  mlflow:
    image: ${MASKFRONT_IMAGE:?build cluster/Dockerfile}
    command: [mlflow, server]
    environment:
      MLFLOW_HOST: 0.0.0.0  # Within the container. `ports` decides who can reach it.
      MLFLOW_PORT: "5000"
      MLFLOW_WORKERS: "2"
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@/mlflow
      PGHOST: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose one}
      MLFLOW_ARTIFACTS_DESTINATION: ${ARTIFACTS:?an s3:// or gs:// URI}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      # The page's own address, or its requests get 403. If you reach it by a host name, give that URL.
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: ${MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:-http://${PRIVATE_IP:-127.0.0.1}:5000}
      # Passed on if you have set them. A host name, unlike a private address, gets 403 until it is allowed.
      MLFLOW_SERVER_ALLOWED_HOSTS:
      AWS_ENDPOINT_URL:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    ports: ["${PRIVATE_IP:-127.0.0.1}:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    restart: unless-stopped

volumes:
  database:
