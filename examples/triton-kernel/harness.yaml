build:
  command: pip install --no-deps --no-compile -r requirements.txt
  overrides:
    cpu:  # Triton's interpreter, which needs NumPy.
      command: pip install --no-deps --no-compile -r requirements.txt "numpy<2.4"
      env: {TRITON_INTERPRET: "1"}

targets:
  sm90: {runs_on: [self-hosted, sm90]}
