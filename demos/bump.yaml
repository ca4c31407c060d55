title: "A good bump: CUTLASS 3.8 to 4.2"
base:
  cutlass:
    version: "3.8.0.0"
    sha256: "013147221a63500205da233ae02e6262463917f3fe39cb09efbca37bfd1c39f9"
head:
  cutlass:
    version: "4.2.0.0"
    sha256: "f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6"
kernels: [cpu_gemm, cpu_attention, flash_fwd]
instances: [fp32, bf16, hdim128_bf16]
targets: [cpu]
optional_targets: [sm90]
