file: csrc/composable_kernel
track: develop
verify_only: true  # The CUDA build does not compile it.
