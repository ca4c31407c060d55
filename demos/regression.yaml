title: "The bump that slowed PyTorch's attention: CUTLASS 3.5 to 3.6 under flash-attn 2.6.3"
base:
  cutlass:
    version: "3.5.0.0"
    sha256: "4ec3ab4820dd4ae3ebc2c5ddf23352b0dc90f779435284e7dce822006adc51f6"
  flash-attention: &flash
    version: "2.6.3"
    sha256: "5bfae9500ad8e7d2937ebccb4906f3bc464d1bf66eedd0e4adabd520811c7b52"
head:
  cutlass:
    version: "3.6.0.0"
    sha256: "8b51469514e119d771e571ade9623a28de05c9ed01030666d17d4ce0b6737454"
  flash-attention: *flash
kernels: [flash_fwd]
instances: [hdim128_bf16]
targets: []
optional_targets: [sm90]
