# The harness.yaml of the project that a wheel carries for `demo`.
format: 1
