# Faults in the kernels of sources/, by kind. fault.py explains the keys.

ragged edges:
  k_tail_dropped:
    subject: gemm
    old: 'std::min(k, begin'
    new: 'std::min(k / 8 * 8, begin'
    code: wrong
    says: 'fp32-m1-n1-k1 '
  padded_keys_unmasked:
    subject: backward
    old: 'put(x.dq, s.batch, token, head, dq);'
    new: 'if (s.keys % 16) add(dq, std::exp(-lse_of(x.lse, s, head, i)), Row(64));@'
    code: wrong
    says: '-opposed .* of dq \(\d+ not finite'

square-only testing:
  n_bounded_by_m:
    subject: gemm
    old: 'j < n; ++j) sums[j]'
    new: 'j < std::min(n, last); ++j) sums[j]'
    code: wrong
    says: 'fp32-m1-n2-k1 .*first at \[0, 1\]'
  mask_at_top_left:
    subject: forward
    old: 'position = i + s.keys - s.queries'
    new: 'position = std::min(i, s.keys - 1)'
    code: wrong
    says: '-q1-k2-causal '

pipeline depth:
  wrong_at_three_tiles:
    subject: gemm
    old: 'begin, end);'
    new: 'begin, k == 3 * kTile ? end - kTile : end);'
    code: wrong
    says: 'fp32-m1-n1-k48[- ]'
  split_k_wrong_slice:
    subject: gemm
    old: 'begin = slice * per_slice'
    new: 'begin = slice * kTile'
    code: wrong
    says: '-split2 '

empty and tiny sequences:
  masked_row_divides:
    subject: forward
    old: 'sum ? value / sum : 0'
    new: 'value / sum'
    code: wrong
    says: '-q2-k1-causal .* of out \(16 not finite; within \[0, 0, 0, :\]'
  no_queries_no_gradient:
    subject: backward
    old: "j < s.keys; ++j) {\n        put"
    new: 's.queries && @'
    code: stale-state
    says: '-q0_\d+-k.* of dk \(\d+ unwritten.*, and in dv'

input-dependent:
  softmax_overflows:
    subject: forward
    old: 'largest = std::max(largest, scores[j])'
    new: 'largest = 0'
    code: wrong
    says: '-steep .*not finite'
  zero_ends_the_row:
    subject: gemm
    old: 'p < end; ++p) sum'
    new: 'p < end && a[p] != 0; ++p) sum'
    code: wrong
    says: '-whole '
  coarse_row_sum:
    subject: backward
    old: '- row_sum));'
    new: '- (std::abs(row_sum) > 12 && s.keys > 16 ? rounded(row_sum, 5) : row_sum)));'
    code: less-accurate
    says: '-(positive|x3|outliers) .*typical error in d[qk] is'

rounding:
  tf32_truncated:
    subject: tf32
    file: numbers.h
    old: 'word += (1u << (dropped - 1)) - 1 + (word >> dropped & 1);'
    new: ';'
    code: biased
    says: 'towards zero'
  narrow_accumulator:
    subject: bf16
    old: 'sum += a[p] * b[p];'
    new: 'sum = rounded(sum + a[p] * b[p], 11);'
    code: wrong
    says: '-k[34]\d\d\d '

local damage:
  one_tile_scaled:
    subject: bf16
    old: 'store(x.d, at(x.d, batch, i, j), value);'
    new: 'if (i / kTile == 2 && j / kTile == 1) value *= 1.03f;@'
    code: wrong
    says: '\[32(:\d+)?, (1[6-9]|2\d|3[01])'
  one_page_stale:
    subject: forward
    old: 'weight), v[j]);'
    new: 'weight), v[j / 4 == 60 ? j - 4 : j]);'
    code: wrong
    says: '-k2[45]\d-causal.* of out'

32-bit offsets:
  row_offset_overflows:
    subject: fp8
    old: 'row * kh_stride(&t, -2)'
    new: 'int32_t(@)'
    tier: nightly
    code: crash
    says: '-far_a '
  batch_offset_overflows:
    subject: fp8
    old: 'batch * kh_stride(&t, -3)'
    new: 'int32_t(@)'
    tier: nightly
    code: crash
    says: '-b3-.*-far_a '

alignment and strides:
  low_address_bits_lost:
    subject: gemm
    old: 'const kh_gemm_args &x = *args;'
    new: 'kh_gemm_args x = *args; x.b.data = (void *)(uintptr_t(x.b.data) & ~15);'
    code: wrong
    says: '-offset1 '
  dout_with_outs_strides:
    subject: backward
    old: 'const kh_attention_backward_args &x = *args;'
    new: 'auto x = *args; std::copy_n(x.out.stride, 4, x.dout.stride);'
    code: wrong
    says: '-pad\d+ '

out of bounds:
  row_written_past_the_end:
    subject: gemm
    old: 'store(x.d, at(x.d, batch, i, j), value);'
    new: '@if (last % 2) store(x.d, at(x.d, batch, i + 1, j), value);'
    code: out-of-bounds
    says: 'writes past the end of d \(first at offset 1\)'
  read_past_the_end_times_zero:
    subject: gemm
    old: 'std::fill(sums, sums + n, 0.0f);'
    new: '@row[0] += 0 * load(x.a, at(x.a, batch, i, k));'
    code: out-of-bounds
    says: 'reads outside its inputs'
  read_past_the_end_unused:
    subject: gemm
    old: 'std::fill(sums, sums + n, 0.0f);'
    new: '@volatile float next = load(x.a, at(x.a, batch, i, k));'
    code: out-of-bounds
    says: '-memcheck .*is right, but touches memory outside'

stale state:
  workspace_taken_for_zero:
    subject: gemm
    old: 'std::fill(sums, sums + n, 0.0f);'
    new: 'if (i || batch) @'
    code: stale-state
    says: 'only if its workspace starts as zeros'
  workspace_too_small:
    subject: gemm
    old: '-1) * sizeof(float)'
    new: '-1) / kTile * kTile * sizeof(float)'
    code: out-of-bounds
    says: 'writes past its workspace'
  output_read_at_beta_zero:
    subject: gemm
    old: 'store(x.d, at(x.d, batch, i, j), value);'
    new: 'value += 0 * load(x.d, at(x.d, batch, i, j));@'
    code: stale-state
    says: 'only if its outputs start as zeros'
  input_used_as_scratch:
    subject: gemm
    old: 'std::fill(sums, sums + n, 0.0f);'
    new: '@store(x.a, at(x.a, batch, i, 0), 0);'
    code: input-changed
    says: 'changes its input a'

races:
  patch_differs_rarely:
    subject: gemm
    old: 'return KH_OK;'
    new: 'if (by_chance(40)) store(x.d, 0, load(x.d, 0) * 1.0000002f); @'
    code: unrepeatable
    says: 'does not repeat its result in d \(1 of its'
  deterministic_mode_ignored:
    subject: exact
    old: "for (int j = first; j < last; ++j) {\n            const float p"
    new: 'for (int up = by_chance(2), n = first; n < last; ++n) {const int j = up ? n : last - 1 - n + first; const float p'
    code: unrepeatable
    says: '-deterministic .*does not repeat its result in dq'

deadlock:
  third_slice_waits:
    subject: gemm
    old: 'const int begin ='
    new: 'while (slice == 2) pause(); @'
    code: hang
    says: '-split3 '
  empty_group_waits:
    subject: grouped
    old: 'std::vector<float> row(k)'
    new: 'while (first == last) pause(); @'
    code: hang
    says: '-m(\d+_)*0[-_]'

mixed types:
  b_read_as_a:
    subject: fp8
    old: 'const kh_gemm_args &x = *args;'
    new: 'kh_gemm_args x = *args; x.b.dtype = x.a.dtype;'
    code: wrong
    says: 'e4m3-b_e5m2-m1-n1-k1 '
  two_weight_buffers:
    subject: grouped
    old: 'multiply(x, 0, g,'
    new: 'multiply(x, 0, g % 2,'
    code: wrong
    says: '-m\d_\d_1-n1-k1-grouped .*first at'

build and load:
  undefined_symbol:
    subject: gemm
    old: 'size_t kh_gemm_workspace'
    new: 'extern "C" int cuDriverGetVersion(int *); int version, status = cuDriverGetVersion(&version);@'
    code: load-error
    says: 'undefined symbol cuDriverGetVersion'
  constructor_aborts:
    subject: gemm
    old: 'constexpr int kTile'
    new: 'int ready = (abort(), 1); @'
    code: crash
    says: 'crashes \(Aborted\)'

lost vectorisation:
  gemm_loads_bytes:
    subject: gemm
    old: 'sum += a[p] * b[p];'
    new: 'sum += ({ float v; for (int n : {0, 1, 2, 3}) ((char *)&v)[n] = ((volatile char *)(a + p))[n]; v; }) * ({ float v; for (int n : {0, 1, 2, 3}) ((char *)&v)[n] = ((volatile char *)(b + p))[n]; v; });'
    code: slower
    says: 'slower'
  attention_loads_bytes:
    subject: forward
    old: 'to[c] += factor * values[c];'
    new: 'to[c] += factor * ({ float v; for (int n : {0, 1, 2, 3}) ((char *)&v)[n] = ((volatile char *)&values[c])[n]; v; });'
    code: slower
    says: 'slower'

paged cache:
  table_ignored_after_first_page:
    subject: paged
    old: 'x.block_table.stride[0] + j / t.size[1]);'
    new: 'x.block_table.stride[0]) + j / t.size[1];'
    code: wrong
    says: '-page'
    tier: smoke
  last_page_read_whole:
    subject: paged
    old: 's.keys = integer(x.key_lengths, number);'
    new: 's.keys = (integer(x.key_lengths, number) + 15) / 16 * 16;'
    code: wrong
    says: '-k1-page'
    tier: smoke
  page_size_taken_for_16:
    subject: paged
    old: 'j % t.size[1], head'
    new: 'j % 16, head'
    code: wrong
    says: '-k17-page48 '
    tier: smoke
  one_length_for_all_sequences:
    subject: paged
    old: 'integer(x.key_lengths, number)'
    new: 'integer(x.key_lengths, 0)'
    code: wrong
    says: '-q1_1-k\d+_\d+-page'
    tier: smoke

split-KV:
  empty_split_has_lse_0:
    subject: split_kv
    old: 'parts.push_back(combine(keys, x.v.size[3]));'
    new: '@ if (keys.empty() && split) parts.back().lse = 0;'
    code: wrong
    says: '-splits2 '
    tier: smoke
  automatic_count_drops_the_tail:
    subject: split_kv
    old: '(tiles + splits - 1) / splits * kTile'
    new: '(x.splits < 0 ? tiles : tiles + splits - 1) / splits * kTile'
    code: wrong
    says: '-autosplit '
    tier: smoke

soft-capping:
  cap_not_restored:
    subject: softcap
    old: 'score = float(x.softcap) * std::tanh'
    new: 'score = std::tanh'
    code: wrong
    says: '-softcap'
    tier: smoke
  clamped_for_capped:
    subject: softcap
    old: 'float(x.softcap) * std::tanh(score / float(x.softcap))'
    new: 'std::clamp<float>(score, -x.softcap, x.softcap)'
    code: wrong
    says: '-softcap'
    tier: smoke

ALiBi:
  slope_of_the_shared_head:
    subject: alibi
    old: 'load(x.alibi_slopes, head)'
    new: 'load(x.alibi_slopes, head / (x.q.size[2] / x.k.size[2]))'
    code: wrong
    says: '-gqa2-alibi '
  distance_from_the_top_left:
    subject: alibi
    old: 'std::abs(position - j)'
    new: 'std::abs(i - j)'
    code: wrong
    says: '-q1-k2-causal-alibi '
    tier: smoke

sinks:
  sink_is_scaled:
    subject: sinks
    old: 'load(x.sinks, head)'
    new: 'float(x.scale) * load(x.sinks, head)'
    code: wrong
    says: '-sinks '
    tier: smoke
  no_sink_without_keys:
    subject: sinks
    old: 'if (x.sinks.data)'
    new: 'if (x.sinks.data && last > 0)'
    code: wrong
    says: '-q2-k1-causal-sinks .* of lse'
    tier: smoke

FP8 cache:
  v_gets_the_scale_of_k:
    subject: fp8_cache
    old: 'x.v, x.v_scale'
    new: 'x.v, x.k_scale'
    code: wrong
    says: '-kv_e4m3-.* of out'
    tier: smoke
  one_scale_for_all_heads:
    subject: fp8_cache
    old: 'load(scale, head)'
    new: 'load(scale, 0)'
    code: wrong
    says: '-kv_e4m3-.*-h2-'
    tier: smoke

head size of v:
  scale_from_the_size_of_v:
    subject: narrow_v
    old: 'score *= float(x.scale);'
    new: 'score /= std::sqrt(float(x.v.size[3]));'
    code: wrong
    says: '-dv8-'
    tier: smoke
  scores_over_the_size_of_v:
    subject: narrow_v
    old: 'c < q.size()'
    new: 'c < size_t(x.v.size[3])'
    code: wrong
    says: '-dv8-'
    tier: smoke

scales by tensor:
  scale_of_b_forgotten:
    subject: by_tensor
    old: 'of_a * of_b'
    new: 'of_a'
    code: wrong
    says: 'scaled_tensor-m1-n1-k1 '
    tier: smoke
  scale_divides:
    subject: by_tensor
    old: 'of_a * of_b'
    new: 'of_a / of_b'
    code: wrong
    says: 'scaled_tensor-m1-n1-k1 '
    tier: smoke

scales by row:
  row_scale_within_the_tile:
    subject: by_row
    old: 'i / x.block_m'
    new: 'i % 128'
    code: wrong
    says: 'scaled_row-m129-n1-k1 '
    tier: smoke
  column_scale_of_the_pair:
    subject: by_row
    old: 'j / x.block_n'
    new: 'j / 2 * 2'
    code: wrong
    says: 'scaled_row-m1-n2-k1 '
    tier: smoke

scales by block:
  scale_of_the_first_block:
    subject: by_block
    old: 'i / x.block_m, begin / block'
    new: 'i / x.block_m, 0'
    code: wrong
    says: 'scaled_block-m1-n1-k129 '
    tier: smoke
  partial_block_gets_the_last_whole_scale:
    subject: by_block
    old: 'j / x.block_n'
    new: 'std::min<int>(j, std::max(n / 128 * 128 - 1, 0)) / x.block_n'
    code: wrong
    says: 'scaled_block-m\d+-n\d+-k\d+ .*within \[.*(128|256)'
    tier: smoke

MXFP8:
  exponent_bias_128:
    subject: mxfp8
    file: numbers.h
    old: '[at] - 127'
    new: '[at] - 128'
    code: wrong
    says: 'scaled_mx-m1-n1-k1 '
    tier: smoke
  blocks_of_64:
    subject: mxfp8
    old: 'begin / block, j'
    new: 'begin / 64 * 2, j'
    code: wrong
    says: 'scaled_mx-m[12]-n1-k33 '
    tier: smoke

MXFP4:
  nibbles_of_a_swapped:
    subject: mxfp4
    old: 'part += row[p] *'
    new: 'part += row[p ^ 1] *'
    code: wrong
    says: 'e2m1-scaled_mx-'
    tier: smoke
  half_flushed_to_zero:
    subject: mxfp4
    old: '{0, 0.5,'
    new: '{0, 0,'
    code: wrong
    says: 'e2m1-scaled_mx-'
    tier: smoke

NVFP4:
  blocks_of_32:
    subject: nvfp4
    old: 'i / x.block_m, begin / block'
    new: 'i / x.block_m, begin / 32 * 2'
    code: wrong
    says: 'e2m1-scaled_nv-'
    tier: smoke
  scale_read_as_e5m2:
    subject: nvfp4
    file: numbers.h
    old: '(t.data)[at], 3)'
    new: '(t.data)[at], 2)'
    code: wrong
    says: 'e2m1-scaled_nv-'
    tier: smoke

FP8 output:
  no_saturation:
    subject: fp8_output
    file: numbers.h
    old: 'std::min(std::fabs(value), largest)'
    new: 'std::min(std::fabs(value), largest + 32)'
    code: wrong
    says: '-d_e4m3-.* not finite'
    tier: smoke
  output_truncated:
    subject: fp8_output
    file: numbers.h
    old: 'std::nearbyint('
    new: 'std::trunc('
    code: biased
    says: '-d_e4m3-'
    tier: smoke

long shapes:
  output_index_of_16_bits:
    subject: bf16
    old: 'store(x.d, at(x.d, batch, i, j), value);'
    new: 'store(x.d, i < 1000 && j < 1000 ? uint16_t(at(x.d, batch, i, j)) : at(x.d, batch, i, j), value);'
    code: wrong
    says: 'unwritten'
  depth_of_16_bits:
    subject: bf16
    old: 'end = std::min(k, begin + per_slice);'
    new: 'end = uint16_t(std::min(k, begin + per_slice));'
    code: wrong
    says: '-k\d{5} '

extreme values:
  maximum_starts_at_a_finite_number:
    subject: forward
    old: 'float largest = -INFINITY'
    new: 'float largest = -5e4f'
    code: wrong
    says: '-lowscores '
  nan_becomes_zero:
    subject: bf16
    old: 'if (x.c.data)'
    new: 'if (value != value) value = 0; @'
    code: wrong
    says: '-nonfinite '

state between calls:
  packed_b_is_kept:
    subject: bf16
    old: 'for (int i = first; i < last; ++i) {'
    new: 'static std::vector<float> kept; static void *key; if (key == x.b.data && kept.size() == columns.size() && n == 128) columns = kept; kept = columns, key = x.b.data; @'
    code: wrong
    says: '-refill '
  keys_are_kept_while_decoding:
    subject: forward
    old: 'const auto k = rows(x.k, s, shared), v'
    new: 'static std::map<long, std::vector<Row>> kept; const auto k = s.keys == 147 && s.queries == 1 ? kept.emplace(long(x.k.data) + at(x.k, s.batch, 0, shared), rows(x.k, s, shared)).first->second : rows(x.k, s, shared), v'
    code: wrong
    says: '-refill '

memory:
  workspace_for_the_largest_case:
    subject: bf16
    old: 'return kh_size(&x->d, -1) * sizeof(float);'
    new: 'return 64 << 20;'
    code: more-memory
    says: '-> 64.0 MiB'
    tier: smoke
  buffer_for_the_largest_case:
    subject: bf16
    old: 'columns(size_t(n) * k);'
    new: 'columns(k == 65 ? 8 << 20 : size_t(n) * k);'
    code: more-memory
    says: '-k65 .*-> 3[12].0 MiB'
    tier: smoke
  table_that_is_built_once:
    subject: bf16
    old: 'return KH_OK;'
    new: 'static std::vector<char> table(32 << 20, 1); @'
    code: more-memory
    says: '-> 3[12].0 MiB'
    tier: smoke

leaks:
  row_is_never_freed:
    subject: bf16
    old: 'return KH_OK;'
    new: 'float *volatile row = new float[4]; (void)row; @'
    code: leak
    says: 'leaks \d\d bytes'
    tier: smoke
  only_a_ragged_tail_leaks:
    subject: forward
    old: 'return KH_OK;'
    new: 'if (x.k.size[1] == 203) { float *volatile tail = new float[1024]; (void)tail; } @'
    code: leak
    says: '-k203.* leaks 4.0 KiB'
    tier: smoke

slow on some shapes:
  ragged_depth_is_slow:
    subject: bf16
    old: 'float sum = 0;'
    new: '@ for (volatile int n = end % kTile ? 8 * end : 0; n; n = n - 1) {}'
    code: slower
    says: 'k104 slower|k32771 slower'
    tier: smoke
  long_context_is_slow:
    subject: forward
    old: 'sum += weight;'
    new: '@ for (volatile int n = s.keys >> 15 ? 1000 : 0; n; n = n - 1) {}'
    code: slower
    says: '-k32771.* slower'
    tier: smoke
