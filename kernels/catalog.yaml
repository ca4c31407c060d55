# What `init` and `add` know about vendors and upstreams. The harness's code names none of them.
# `headers` are the starts of #include paths. `words` may be parts of a file's or a folder's name.
vendors:
  cuda:
    target: sm90
    suffixes: [.cu]
    headers: [cuda.h, cuda_runtime, cuda_fp16, cuda_bf16, cuda_fp8, cublas, cub/, mma.h]
    words: [nvidia, cutlass, hopper, blackwell]  # Not "cuda": such folders are often hipified.
  rocm:
    target: gfx942
    suffixes: [.hip, .cu, .cpp]
    headers: [hip/, hipblas, hipcub/, rocblas/, rocprim/, rocwmma/]
    words: [ck, rocm, amd, hip]

# An upstream with a `landmark` is a pin of the shipped kernels, under the same name.
upstreams:
  cutlass:
    vendor: cuda
    repositories: [cutlass]
    packages: {nvidia-cutlass: cutlass_library/source}
    landmark: include/cutlass/cutlass.h
    headers: [cutlass/, cute/]
  ck:
    vendor: rocm
    repositories: [composable_kernel]
    packages:
      flash-attn: csrc/composable_kernel
      amd-aiter: aiter_meta/3rdparty/composable_kernel
    landmark: include/ck_tile/core.hpp
    headers: [ck/, ck_tile/]
  flash-attention:
    vendor: cuda
    repositories: [flash-attention]
    packages: {flash-attn: .}
    landmark: csrc/flash_attn/src/flash.h
  flash-attention-3:
    vendor: cuda
    repositories: [flash-attention]
    packages: {xformers: third_party/flash-attention}
    landmark: hopper/flash_fwd_launch_template.h
  flash-attention-4:
    vendor: cuda
    repositories: [flash-attention]
    packages: {flash-attn-4: .}
    landmark: flash_attn/cute/interface.py
  aiter: {vendor: rocm, repositories: [aiter], packages: {amd-aiter: .}}
  cccl: {vendor: cuda, repositories: [cccl, cub, thrust]}
  cudnn-frontend: {vendor: cuda, repositories: [cudnn-frontend]}
  cutlass-dsl: {vendor: cuda, packages: {nvidia-cutlass-dsl: .}}
  flashinfer: {vendor: cuda, repositories: [flashinfer]}
  triton: {repositories: [triton], packages: {triton: .}}
