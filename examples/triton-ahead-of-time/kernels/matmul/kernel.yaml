op: gemm
aot: matmul.py:gemm
packages: [triton]
targets: [sm90, gfx942]
takes: {dtype: fp16, features: [strides, graphs]}
bitwise: [d]
