// What the C++ of a kernel that is compiled ahead of time needs, whatever its compiler.
#pragma once

#include <kernel_harness.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define KH_GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define KH_GPU(name) cuda##name
#endif

#ifdef __HIP_DEVICE_COMPILE__
#define KH_EMBED(name, section, file) extern "C" const char name[]
#else
#define KH_EMBED(name, section, file)                                                   \
  asm(".pushsection " section ", \"a\"; .balign 4096; .hidden " #name "; .globl " #name \
      "; " #name ": .incbin \"" file "\"; .popsection");                                \
  extern "C" const char name[]
#endif

namespace kh {

// These three follow Python, which rounds a quotient down and not towards zero.
template <typename A, typename B>
auto floor_divide(A a, B b) {
  if constexpr (std::is_integral_v<A> && std::is_integral_v<B>)
    return int64_t(a) / b - (int64_t(a) % b != 0 && (a < 0) != (b < 0));
  else
    return std::floor(a / b);
}

template <typename A, typename B>
auto modulo(A a, B b) {
  return a - floor_divide(a, b) * b;
}

template <typename Result, typename A, typename B>
Result power(A a, B b) {
  return Result(std::pow((long double)a, (long double)b));
}

inline KH_GPU(Stream_t) stream_of(kh_context *context) {
  return static_cast<KH_GPU(Stream_t)>(context->stream);
}

inline kh_status status_of(kh_context *context, KH_GPU(Error_t) error) {
  return error ? kh_explain(context, KH_FAILED, KH_GPU(GetErrorString)(error)) : KH_OK;
}

inline kh_status zero(kh_context *context, int64_t address, int64_t bytes) {
  return status_of(context, KH_GPU(MemsetAsync)((void *)address, 0, bytes, stream_of(context)));
}

}  // namespace kh
