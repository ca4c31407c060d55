op: attention
entry: glue.py:attention
targets: [sm90]
takes:
  dtype: [fp16, bf16]
  head_dim: [64, 128]
  causal: [false, true]
  features: [gqa]
tile: {queries: 128, keys: 64}
