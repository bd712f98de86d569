# Ray's runtime environment for running this checkout, edits and all. From the repository's root:
#   ray job submit --runtime-env cluster/checkout.yaml -- python -m maskfront sweep SPEC --out URI
working_dir: .
excludes: [/benchmarks, /docs, /tests]
env_vars:
  PYTHONPATH: platform:workloads
# For nodes that have Ray but not maskfront's dependencies. It has never been run.
# pip: ["-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/requirements.lock"]
