file: csrc/composable_kernel
track: develop
