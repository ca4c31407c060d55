pypi: nvidia-cutlass
version: "4.2.0.0"
sha256: "f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6"
subdir: cutlass_library/source
