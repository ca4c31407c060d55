// Sound attention, forward and backward, that rounds where a fused GPU kernel does.
#include "numbers.h"

using Row = std::vector<float>;

static Index at(const kh_tensor &t, Index batch, Index token, Index head) {
  return batch * t.stride[0] + token * t.stride[1] + head * t.stride[2];
}

static Row row(const kh_tensor &t, int batch, int token, int head) {
  Row values(t.size[3]);
  for (size_t c = 0; c < values.size(); ++c) values[c] = load(t, at(t, batch, token, head) + c);
  return values;
}

static void put(const kh_tensor &t, int batch, int token, int head, const Row &values) {
  for (size_t c = 0; c < values.size(); ++c) store(t, at(t, batch, token, head) + c, values[c]);
}

static float dot(const Row &a, const Row &b) {
  float sum = 0;
  for (size_t c = 0; c < a.size(); ++c) sum += a[c] * b[c];
  return sum;
}

static void add(Row &to, float factor, const Row &values) {
  for (size_t c = 0; c < to.size(); ++c) to[c] += factor * values[c];
}

static float narrow(const kh_tensor &like, float value) {
  return like.dtype == KH_BF16 ? rounded(value, 7) : value;
}

struct Sequence {
  int batch, first_query, queries, first_key, keys;
};

template <typename Args>
static std::vector<Sequence> sequences(const Args &x) {
  std::vector<Sequence> found;
  const int *q = static_cast<int *>(x.query_offsets.data);
  const int *k = static_cast<int *>(x.key_offsets.data);
  for (int s = 0; q && s + 1 < x.query_offsets.size[0]; ++s)
    found.push_back({0, q[s], q[s + 1] - q[s], k[s], k[s + 1] - k[s]});
  for (int b = 0; !q && b < x.q.size[0]; ++b)
    found.push_back({b, 0, int(x.q.size[1]), 0, int(x.k.size[1])});
  return found;
}

// The keys that query i sees, as [first, last).
template <typename Args>
static std::pair<int, int> visible(const Args &x, const Sequence &s, int i) {
  const int position = i + s.keys - s.queries, right = x.causal ? 0 : x.window_right;
  return {x.window_left < 0 ? 0 : std::max<int>(0, position - x.window_left),
          right < 0 ? s.keys : std::min(s.keys, position + right + 1)};
}

static std::vector<Row> rows(const kh_tensor &t, const Sequence &s, int head) {
  std::vector<Row> found;
  for (int j = 0; j < s.keys; ++j) found.push_back(row(t, s.batch, s.first_key + j, head));
  return found;
}

static float &lse_of(const kh_tensor &lse, const Sequence &s, int head, int i) {
  return static_cast<float *>(lse.data)[at(lse, s.batch, head, s.first_query + i)];
}

kh_status kh_attention(const kh_attention_args *args, kh_context *) {
  const kh_attention_args &x = *args;
  for (const Sequence &s : sequences(x)) {
    for (int head = 0; head < x.q.size[2]; ++head) {
      const int shared = head / (x.q.size[2] / x.k.size[2]);
      const auto k = rows(x.k, s, shared), v = rows(x.v, s, shared);
      for (int i = 0; i < s.queries; ++i) {
        const auto [first, last] = visible(x, s, i);
        const Row q = row(x.q, s.batch, s.first_query + i, head);
        Row scores(s.keys), out(q.size());
        float largest = -INFINITY, sum = 0;
        for (int j = first; j < last; ++j) scores[j] = float(x.scale) * dot(q, k[j]);
        for (int j = first; j < last; ++j) largest = std::max(largest, scores[j]);
        for (int j = first; j < last; ++j) {
          const float weight = std::exp(scores[j] - largest);
          sum += weight;
          add(out, narrow(x.q, weight), v[j]);
        }
        for (float &value : out) value = sum ? value / sum : 0;
        put(x.out, s.batch, s.first_query + i, head, out);
        lse_of(x.lse, s, head, i) = largest + std::log(sum);
      }
    }
  }
  return KH_OK;
}

kh_status kh_attention_backward(const kh_attention_backward_args *args, kh_context *) {
  const kh_attention_backward_args &x = *args;
  const int group = x.q.size[2] / x.k.size[2];
  const float scale = x.scale;
  for (const Sequence &s : sequences(x)) {
    for (int shared = 0; shared < x.k.size[2]; ++shared) {
      const auto k = rows(x.k, s, shared), v = rows(x.v, s, shared);
      std::vector<Row> dk(s.keys, Row(x.k.size[3])), dv = dk;
      for (int head = shared * group; head < (shared + 1) * group; ++head) {
        for (int i = 0; i < s.queries; ++i) {
          const auto [first, last] = visible(x, s, i);
          const int token = s.first_query + i;
          const Row q = row(x.q, s.batch, token, head), dout = row(x.dout, s.batch, token, head);
          const float row_sum = dot(dout, row(x.out, s.batch, token, head));
          Row dq(q.size());
          for (int j = first; j < last; ++j) {
            const float p = std::exp(scale * dot(q, k[j]) - lse_of(x.lse, s, head, i));
            const float ds = narrow(x.q, p * (dot(dout, v[j]) - row_sum));
            add(dq, scale * ds, k[j]);
            add(dk[j], scale * ds, q);
            add(dv[j], narrow(x.q, p), dout);
          }
          put(x.dq, s.batch, token, head, dq);
        }
      }
      for (int j = 0; j < s.keys; ++j) {
        put(x.dk, s.batch, s.first_key + j, shared, dk[j]);
        put(x.dv, s.batch, s.first_key + j, shared, dv[j]);
      }
    }
  }
  return KH_OK;
}
