build:
  command: pip install --no-build-isolation --no-deps .
  libraries: {ops: fastmm/_ops*.so}
  overrides:
    cpu: {env: {FASTMM_CPU_ONLY: "1"}}

suites:
  pytest:
    command: pytest --junitxml="$HARNESS_JUNIT"
    targets: [cpu, sm90]

targets:
  sm90: {runs_on: [self-hosted, sm90]}
