/* The interface between kernel-harness and a kernel library.
 *
 * A library defines the one function of its op. Structs only ever grow at their end, and a kernel
 * sees a new feature only once its kernel.yaml `takes` it, so existing glue keeps working.
 */
#ifndef KERNEL_HARNESS_H
#define KERNEL_HARNESS_H

#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KH_EXPORT __attribute__((visibility("default")))
#define KH_MAX_RANK 6

typedef enum {
  KH_OK = 0,
  KH_REFUSED = 1, /* The kernel does not take this case, and wrote nothing. */
  KH_FAILED = 2
} kh_status;

typedef enum { KH_FP32 = 0, KH_FP16 = 1, KH_BF16 = 2 } kh_dtype;

typedef struct {
  void *data;    /* Device memory on a GPU target. */
  int32_t dtype; /* A kh_dtype. */
  int32_t rank;
  int64_t size[KH_MAX_RANK];
  int64_t stride[KH_MAX_RANK]; /* In elements. */
} kh_tensor;

typedef struct {
  void *stream;      /* Launch here, and do not synchronise. Null on the cpu target. */
  char message[512]; /* Why the call was refused or failed; see kh_explain. */
} kh_context;

/* For `return kh_explain(context, KH_REFUSED, "K must be a multiple of 8");` */
static inline kh_status kh_explain(kh_context *context, kh_status status, const char *why) {
  snprintf(context->message, sizeof context->message, "%s", why);
  return status;
}

/* d = a b */
typedef struct {
  kh_tensor a; /* [m, k], row-major */
  kh_tensor b; /* [k, n], column-major */
  kh_tensor d; /* [m, n], row-major */
} kh_gemm_args;

KH_EXPORT kh_status kh_gemm(const kh_gemm_args *args, kh_context *context);

/* out = softmax(scale q k^T) v */
typedef struct {
  kh_tensor q;   /* [batch, queries, heads, head_dim] */
  kh_tensor k;   /* [batch, keys, heads, head_dim] */
  kh_tensor v;   /* like k */
  kh_tensor out; /* like q */
  kh_tensor lse; /* [batch, heads, queries], fp32: the log-sum-exp of each row of scores */
  double scale;
  int64_t causal; /* If set, query i sees keys 0 to i + keys - queries. */
} kh_attention_args;

KH_EXPORT kh_status kh_attention(const kh_attention_args *args, kh_context *context);

#ifdef __cplusplus
}
#endif

#endif
