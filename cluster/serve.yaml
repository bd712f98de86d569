# serve deploy cluster/serve.yaml
#
# Every node needs maskfront, and MLFLOW_TRACKING_URI and MASKFRONT_API_KEY in the environment that Ray was started in.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: maskfront
    route_prefix: /
    import_path: maskfront.serving.app:build
    args:
      name: llada-gsm8k  # What `maskfront publish` printed.
      workers: 1         # Backbone actors for each replica.
      gpus: 1            # For each of them.
    deployments:
      # A replica owns its backbone actors. So another replica asks for another GPU, and Ray's autoscaler for a node.
      - name: Server
        autoscaling_config:
          min_replicas: 1
          max_replicas: 4
          target_ongoing_requests: 16
          upscale_delay_s: 30
          downscale_delay_s: 600  # A model takes long to load again.
