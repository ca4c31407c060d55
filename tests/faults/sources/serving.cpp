// Sound attention with all that serving adds. Each split is normalised, and then all are combined.
#include "numbers.h"

using Row = std::vector<float>;
constexpr int kTile = 16;

struct Sequence {
  int number, batch, first_query, queries, first_key, keys;
};

struct Part {
  Row out;
  float lse;
};

static Index at(const kh_tensor &t, Index batch, Index token, Index head) {
  return batch * t.stride[0] + token * t.stride[1] + head * t.stride[2];
}

static int integer(const kh_tensor &t, Index at) { return static_cast<int *>(t.data)[at]; }

static Row row(const kh_tensor &t, Index start, float factor = 1) {
  Row values(t.size[3]);
  for (size_t c = 0; c < values.size(); ++c) values[c] = factor * load(t, start + c);
  return values;
}

static Sequence sequence(const kh_attention_args &x, int number) {
  Sequence s{number, number, 0, int(x.q.size[1]), 0, int(x.k.size[1])};
  if (x.query_offsets.data) {
    s.batch = 0, s.first_query = integer(x.query_offsets, number);
    s.queries = integer(x.query_offsets, number + 1) - s.first_query;
  }
  if (x.key_offsets.data) {
    s.first_key = integer(x.key_offsets, number);
    s.keys = integer(x.key_offsets, number + 1) - s.first_key;
  }
  if (x.key_lengths.data) s.keys = integer(x.key_lengths, number);
  return s;
}

static std::vector<Row> cached(const kh_attention_args &x, const kh_tensor &t,
                               const kh_tensor &scale, const Sequence &s, int head) {
  std::vector<Row> rows;
  for (int j = 0; j < s.keys; ++j) {
    Index start = at(t, s.batch, s.first_key + j, head);
    if (x.block_table.data) {
      const int page = integer(x.block_table, s.number * x.block_table.stride[0] + j / t.size[1]);
      start = at(t, page, j % t.size[1], head);
    }
    rows.push_back(row(t, start, scale.data ? load(scale, head) : 1));
  }
  return rows;
}

static Part combine(const std::vector<Part> &parts, size_t width) {
  Part whole{Row(width), -INFINITY};
  float largest = -INFINITY, sum = 0;
  for (const Part &part : parts) largest = std::max(largest, part.lse);
  if (largest == -INFINITY) return whole;
  for (const Part &part : parts) {
    const float weight = std::exp(part.lse - largest);
    sum += weight;
    for (size_t c = 0; c < part.out.size(); ++c) whole.out[c] += weight * part.out[c];
  }
  for (float &value : whole.out) value /= sum;
  whole.lse = largest + std::log(sum);
  return whole;
}

static Part attend(const kh_attention_args &x, const Sequence &s, int head, int i,
                   const std::vector<Row> &k, const std::vector<Row> &v) {
  const int position = i + s.keys - s.queries, right = x.causal ? 0 : x.window_right;
  const int first = x.window_left < 0 ? 0 : std::max<int>(0, position - x.window_left);
  const int last = right < 0 ? s.keys : std::min(s.keys, position + right + 1);
  const int tiles = (s.keys + kTile - 1) / kTile;
  const int splits = x.splits < 0 ? 1 + tiles / 8 : std::max<int>(x.splits, 1);
  const int per_split = (tiles + splits - 1) / splits * kTile;
  const Row q = row(x.q, at(x.q, s.batch, s.first_query + i, head));

  std::vector<Part> parts, keys;
  for (int split = 0; split < splits; ++split) {
    keys.clear();
    for (int j = std::max(first, split * per_split); j < std::min(last, (split + 1) * per_split);
         ++j) {
      float score = 0;
      for (size_t c = 0; c < q.size(); ++c) score += q[c] * k[j][c];
      score *= float(x.scale);
      if (x.softcap) score = float(x.softcap) * std::tanh(score / float(x.softcap));
      if (x.alibi_slopes.data) score -= load(x.alibi_slopes, head) * std::abs(position - j);
      keys.push_back({v[j], score});
    }
    parts.push_back(combine(keys, x.v.size[3]));
  }
  if (x.sinks.data) parts.push_back({{}, load(x.sinks, head)});
  return combine(parts, x.v.size[3]);
}

kh_status kh_attention(const kh_attention_args *args, kh_context *) {
  const kh_attention_args &x = *args;
  const int sequences = x.query_offsets.data ? x.query_offsets.size[0] - 1 : x.q.size[0];
  for (int number = 0; number < sequences; ++number) {
    const Sequence s = sequence(x, number);
    for (int head = 0; head < x.q.size[2]; ++head) {
      const int shared = head / (x.q.size[2] / x.k.size[2]);
      const auto k = cached(x, x.k, x.k_scale, s, shared), v = cached(x, x.v, x.v_scale, s, shared);
      for (int i = 0; i < s.queries; ++i) {
        const Part result = attend(x, s, head, i, k, v);
        const Index start = at(x.out, s.batch, s.first_query + i, head);
        for (int c = 0; c < x.out.size[3]; ++c) store(x.out, start + c, result.out[c]);
        static_cast<float *>(x.lse.data)[at(x.lse, s.batch, head, s.first_query + i)] = result.lse;
      }
    }
  }
  return KH_OK;
}
