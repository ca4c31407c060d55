// Reads and writes any of the harness's formats as floats.
#pragma once

#include <kernel_harness.h>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <vector>

using Index = int64_t;

// Rounds to nearest even, keeping `bits` of the mantissa.
inline float rounded(float value, int bits) {
  uint32_t word, dropped = 23 - bits;
  memcpy(&word, &value, 4);
  if (!std::isnan(value)) word += (1u << (dropped - 1)) - 1 + (word >> dropped & 1);
  word = word >> dropped << dropped;
  memcpy(&value, &word, 4);
  return value;
}

inline float from_fp8(uint8_t byte, int bits) {
  const int bias = bits == 3 ? 7 : 15, exponent = (byte & 127) >> bits;
  const int mantissa = byte & ((1 << bits) - 1);
  if ((byte & 127) == 127) return NAN;
  const float size = exponent ? ldexpf((1 << bits) + mantissa, exponent - bias - bits)
                              : ldexpf(mantissa, 1 - bias - bits);
  return byte & 128 ? -size : size;
}

inline uint8_t to_fp8(float value, int bits) {
  const float largest = bits == 3 ? 448 : 57344, size = std::min(std::fabs(value), largest);
  const int least = bits == 3 ? -6 : -14, exponent = std::max(std::ilogb(size), least);
  const int steps = std::nearbyint(ldexpf(size, bits - exponent));
  return (value < 0) << 7 | (((exponent - least) << bits) + steps);
}

inline float load(const kh_tensor &t, Index at) {
  switch (t.dtype) {
    case KH_E8M0: return ldexpf(1, static_cast<uint8_t *>(t.data)[at] - 127);
    case KH_E4M3: return from_fp8(static_cast<uint8_t *>(t.data)[at], 3);
    case KH_E5M2: return from_fp8(static_cast<uint8_t *>(t.data)[at], 2);
    case KH_TF32: return rounded(static_cast<float *>(t.data)[at], 10);
    case KH_FP32: return static_cast<float *>(t.data)[at];
  }
  const uint32_t word = uint32_t(static_cast<uint16_t *>(t.data)[at]) << 16;
  float value;
  memcpy(&value, &word, 4);
  return value;
}

inline void store(const kh_tensor &t, Index at, float value) {
  if (t.dtype == KH_FP32) {
    static_cast<float *>(t.data)[at] = value;
  } else if (t.dtype == KH_E4M3 || t.dtype == KH_E5M2) {
    static_cast<uint8_t *>(t.data)[at] = to_fp8(value, t.dtype == KH_E4M3 ? 3 : 2);
  } else {
    value = rounded(value, 7);
    memcpy(static_cast<uint16_t *>(t.data) + at, reinterpret_cast<char *>(&value) + 2, 2);
  }
}

// Stands for the timing that makes a race show: two threads on a busy machine are not reliable.
inline bool by_chance(int one_in) {
  uint32_t word;
  return getentropy(&word, sizeof word) == 0 && word % one_in == 0;
}
