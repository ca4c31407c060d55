/* The interface between kernel-harness and a kernel library.
 *
 * A library defines the function of its op, such as kh_gemm. Existing glue keeps working in later
 * releases: structs only grow at their end, and a kernel gets a new feature only if its kernel.yaml
 * lists the feature in `takes`. Below, a word in backticks is an axis or a feature of `takes`.
 */
#ifndef KERNEL_HARNESS_H
#define KERNEL_HARNESS_H

#include <stddef.h>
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

typedef enum {
  KH_FP32 = 0,
  KH_FP16 = 1,
  KH_BF16 = 2,
  KH_TF32 = 3, /* Stored as fp32. The kernel may round it to 10 bits of mantissa. */
  KH_E4M3 = 4,
  KH_E5M2 = 5,
  KH_INT32 = 6,
  KH_INT64 = 7, /* Only custom ops use this type and the next three. */
  KH_INT8 = 8,
  KH_UINT8 = 9,
  KH_BOOL = 10,
  KH_E2M1 = 11, /* FP4. An element is a byte of two values, the first in the low four bits. */
  KH_E8M0 = 12  /* A scale: 2 to the power of (byte - 127). */
} kh_dtype;

/* A tensor is contiguous and aligned to 64 bytes. With `strides`, it may be padded and unaligned,
 * but its innermost stride is still 1. If a case does not have a tensor, every member is 0. */
typedef struct {
  void *data;    /* Device memory on a GPU target. */
  int32_t dtype; /* A kh_dtype. */
  int32_t rank;
  int64_t size[KH_MAX_RANK];
  int64_t stride[KH_MAX_RANK]; /* In elements. */
} kh_tensor;

/* dim counts from the end: -1 is the last dimension. A missing dimension has size 1, stride 0. */
static inline int64_t kh_size(const kh_tensor *t, int dim) {
  return t->rank + dim < 0 ? 1 : t->size[t->rank + dim];
}
static inline int64_t kh_stride(const kh_tensor *t, int dim) {
  return t->rank + dim < 0 ? 0 : t->stride[t->rank + dim];
}

/* Whether each contiguous run of elements starts and ends at a multiple of `bytes`. */
static inline int kh_is_aligned(const kh_tensor *t, int64_t bytes) {
  static const int64_t widths[] = {4, 2, 2, 4, 1, 1, 4, 8, 1, 1, 1, 1, 1};
  int dim;
  for (dim = 0; dim < t->rank; ++dim) {
    const int64_t step = t->stride[dim] == 1 ? t->size[dim] : t->stride[dim];
    if (step * widths[t->dtype] % bytes != 0) return 0;
  }
  return (uintptr_t)t->data % bytes == 0;
}

/* A library that needs scratch memory also defines its op's _workspace function, which returns the
 * size in bytes. That function sees sizes and strides, but no addresses. */
typedef struct {
  void *stream;      /* Launch here, and do not synchronise. Null on the cpu target. */
  char message[512]; /* Why the call was refused or failed; see kh_explain. */
  void *workspace;   /* Uninitialised. Aligned like a tensor, and to 512 bytes on a GPU. */
  size_t workspace_bytes;
} kh_context;

/* Use as `return kh_explain(context, KH_REFUSED, "K must be a multiple of 8");` */
static inline kh_status kh_explain(kh_context *context, kh_status status, const char *why) {
  snprintf(context->message, sizeof context->message, "%s", why);
  return status;
}

/* d = alpha a b + beta c, or d = relu(alpha a b + beta c + bias)
 *
 * With `batch`, each of a, b, c and d may have a batch dimension in front.
 * With `sparse`, at most 2 of every 4 elements in a row of a are non-zero (1 of 2 at 32 bits).
 * An FP4 matrix is contiguous along k, and its size there is k / 2.
 * If d is FP8, c and bias are bf16. */
typedef struct {
  kh_tensor a;    /* [m, k], row-major unless `layout` says otherwise */
  kh_tensor b;    /* [k, n], column-major by default. If `grouped`, [groups, k, n]. */
  kh_tensor d;    /* [m, n], row-major by default */
  kh_tensor c;    /* Laid out like d. Absent if beta is 0. */
  kh_tensor bias; /* [n], of d's type, if `epilogue` is bias_relu */
  /* [groups + 1], int32, if `grouped`. Group g multiplies b[g] with the rows of a from
   * group_offsets[g] up to group_offsets[g + 1]. */
  kh_tensor group_offsets;
  double alpha;    /* 1 unless `alpha_beta` */
  double beta;     /* 0 unless `alpha_beta` */
  int64_t split_k; /* Into how many slices to cut k. 1 unless `split_k`. */
  /* With `scaling`, a[i, p] stands for a[i, p] scale_a[i / block_m, p / block_k], and b[p, j] for
   * b[p, j] scale_b[p / block_k, j / block_n]. The last block may be partial. The scales are
   * packed, and have the batch or group dimension of their matrix.
   *
   *   scaling   block_m   block_n   block_k   type   contiguous along
   *   tensor    m         n         k         fp32
   *   row       1         1         k         fp32   m and n
   *   block     1         128       128       fp32   m and n
   *   mx        1         1         32        e8m0   k
   *   nv        1         1         16        e4m3   k                  */
  kh_tensor scale_a, scale_b;
  int64_t block_m, block_n, block_k;
  /* [1], fp32, if d is FP8. The result is multiplied by it, and then rounded. A value that is too
   * large becomes the largest finite value. */
  kh_tensor scale_d;
} kh_gemm_args;

KH_EXPORT kh_status kh_gemm(const kh_gemm_args *args, kh_context *context);
KH_EXPORT size_t kh_gemm_workspace(const kh_gemm_args *args);

/* out = softmax(scale q k^T) v
 *
 * Query i lies at position i + keys - queries among the keys. With `empty`, a query may see no
 * key: then its out is 0, and its lse is infinite, with either sign. */
typedef struct {
  kh_tensor q;   /* [batch, queries, heads, head_dim] */
  kh_tensor k;   /* [batch, keys, heads, head_dim]. With `gqa`, k may have fewer heads than q, and
                  * consecutive heads of q share one head of k. */
  kh_tensor v;   /* like k. With `head_dim_v`, v and out have a head size of their own. */
  kh_tensor out; /* like q */
  kh_tensor lse; /* [batch, heads, queries], fp32, packed: the log-sum-exp of each row of scores */
  double scale;
  int64_t causal; /* If set, a query sees no key after its position. */
  /* If `window`, how many keys a query sees before and after its position. -1 is no limit. */
  int64_t window_left, window_right;
  /* With `varlen`, these may be present, as [sequences + 1] of int32. Then batch is 1, and
   * sequence s has the queries and the keys from offsets[s] up to offsets[s + 1]. */
  kh_tensor query_offsets, key_offsets;
  int64_t max_queries, max_keys; /* The most queries and the most keys in one sequence. */

  /* With `page_size`, k and v are [pages, page_size, heads, head_dim], and key_offsets is absent.
   * Sequence s has key_lengths[s] keys. Its key j is in row j % page_size of the page
   * block_table[s, j / page_size]. The rest of its last page has stale, finite values. Pages that
   * no sequence uses are NaN, and the unused entries of the table name such a page. */
  kh_tensor block_table; /* [sequences, the most pages of one sequence], int32, packed */
  kh_tensor key_lengths; /* [sequences], int32 */
  /* With `split_kv`, into how many parts to cut each sequence's keys. A part may be empty.
   * 0 is no split, and -1 lets the kernel choose. */
  int64_t splits;
  /* A score is scale q k. It is then capped, and then biased. */
  double softcap; /* With `softcap`, if not 0: a score s becomes softcap tanh(s / softcap). */
  /* With `alibi`: [heads of q], fp32. The bias is -slope |the query's position - the key's|. */
  kh_tensor alibi_slopes;
  /* With `sinks`: [heads of q], fp32. One more score in each row, whose value is 0. It is neither
   * capped nor biased. lse includes it, and so is finite even if the query sees no key. */
  kh_tensor sinks;
  /* With `dtype_kv`, k and v are FP8, and stand for themselves times these: [heads of k], fp32. */
  kh_tensor k_scale, v_scale;
} kh_attention_args;

KH_EXPORT kh_status kh_attention(const kh_attention_args *args, kh_context *context);
KH_EXPORT size_t kh_attention_workspace(const kh_attention_args *args);

/* The gradients of attention. The members up to max_keys are those of kh_attention_args, and all
 * are inputs here. The lse of a query that sees no key is +infinity. */
typedef struct {
  kh_tensor q, k, v, out, lse;
  double scale;
  int64_t causal, window_left, window_right;
  kh_tensor query_offsets, key_offsets;
  int64_t max_queries, max_keys;
  kh_tensor dout;        /* like out */
  kh_tensor dq, dk, dv;  /* The outputs, like q, k and v. */
  int64_t deterministic; /* Needs `deterministic`. If set, each launch must give the same bits. */
} kh_attention_backward_args;

KH_EXPORT kh_status kh_attention_backward(const kh_attention_backward_args *args,
                                          kh_context *context);
KH_EXPORT size_t kh_attention_backward_workspace(const kh_attention_backward_args *args);

#ifdef __cplusplus
}
#endif

#endif
