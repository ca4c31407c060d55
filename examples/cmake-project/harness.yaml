build:
  command: |
    cmake -S . -B build
    cmake --build build --parallel "$(nproc)"

suites:
  ctest:
    command: ctest --test-dir build --output-junit "$HARNESS_JUNIT"
