// Launches a cubin or an AMD code object that Triton has compiled.
#pragma once

#include "launch.h"

#ifdef __HIP__
// The calls with which clang's own code registers a kernel.
extern "C" void **__hipRegisterFatBinary(const void *wrapper);
extern "C" void __hipRegisterFunction(void **bundle, const void *handle, const char *name,
                                      const char *symbol, unsigned thread_limit, void *, void *,
                                      void *, void *, void *);
#endif

namespace kh {

struct TritonKernel {
  const char *code, *name;
  int threads, shared_bytes;
  const void *handle = nullptr;

  template <typename... Parameters>
  kh_status launch(kh_context *context, int64_t x, int64_t y, int64_t z, Parameters... parameters) {
    if (x <= 0 || y <= 0 || z <= 0) return KH_OK;  // As Triton's own launcher does.
    if (std::max({x, y, z}) > INT32_MAX)
      return kh_explain(context, KH_FAILED, "the grid is too large");
    if (!handle)
      if (auto error = load()) return status_of(context, error);
    void *addresses[] = {&parameters...};
    return status_of(context, KH_GPU(LaunchKernel)(handle, dim3(x, y, z), dim3(threads), addresses,
                                                   shared_bytes, stream_of(context)));
  }

#ifdef __HIP__
  struct {
    uint32_t magic, version;
    const void *bundle, *unused;
  } wrapper{};

  hipError_t load() {
    wrapper = {0x48495046, 1, code, nullptr};  // "HIPF"
    handle = this;
    __hipRegisterFunction(__hipRegisterFatBinary(&wrapper), handle, name, name, -1, nullptr,
                          nullptr, nullptr, nullptr, nullptr);
    return hipSuccess;
  }
#else
  cudaError_t load() {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    if (auto error = cudaLibraryLoadData(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0))
      return error;
    if (auto error = cudaLibraryGetKernel(&kernel, library, name)) return error;
    const auto attribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
    if (auto error = cudaFuncSetAttribute((const void *)kernel, attribute, shared_bytes))
      return error;
    handle = kernel;
    return cudaSuccess;
  }
#endif
};

}  // namespace kh
