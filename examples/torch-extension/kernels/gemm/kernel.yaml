op: gemm
entry: glue.py:gemm
instances:
  fp16:
    targets: [sm90]
    takes: {dtype: fp16}
    tile: {m: 128, n: 256, k: 64}
    multiple: {n: 8, k: 8}
  fp32:
    targets: [cpu]
    takes: {dtype: fp32}
