# Composable Kernel, as flash-attention's releases carry it. So their versions are its bumps.
pypi: flash-attn
version: "2.8.3"
sha256: "1e71dd64a9e0280e0447b8a0c2541bad4bf6ac65bdeaa2f90e51a9e57de0370d"
subdir: csrc/composable_kernel
