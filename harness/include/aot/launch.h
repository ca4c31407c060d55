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
#define KH_EMBED(name, section, file)                                                              \
  asm(".pushsection " section ", \"a\"; .balign 4096; .hidden " #name "; .globl " #name "; " #name \
      ": .incbin \"" file "\"; .popsection");                                                      \
  extern "C" const char name[]
#endif

namespace kh {

// These follow Python, in which a remainder has the sign of the divisor.
template <typename A, typename B>
auto modulo(A a, B b) {
  decltype(a + b + int64_t()) rest;
  if constexpr (std::is_integral_v<decltype(rest)>)
    rest = int64_t(a) % b;
  else
    rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename A, typename B>
auto floor_divide(A a, B b) {
  auto quotient = (a - modulo(a, b)) / b;
  if constexpr (std::is_integral_v<decltype(quotient)>)
    return quotient;
  else
    return std::round(quotient);
}

inline int64_t bit_length(int64_t value) {
  return value ? 64 - __builtin_clzll(std::abs(value)) : 0;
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
