# Faults in the pinned CUTLASS and flash-attention, by kind. fault.py explains the keys.

ragged edges:
  k_tail_dropped:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/gemm/kernel/gemm.h
    old: ' + Mma::Shape::kK - 1) /'
    new: ') /'
    code: wrong
    says: 'fp16-m1-n8-k8[- ]'
  padded_keys_unmasked:
    subject: flash_bwd hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_bwd_kernel.h
    old: 'if (!Is_even_MN && (n_block + 1) * kBlockN >='
    new: 'if (false && (n_block + 1) * kBlockN >='
    code: wrong
    says: '-(opposed|steep) .* of dq \([\d,]+ not finite'

square-only testing:
  n_bounded_by_m:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/gemm/kernel/gemm.h
    old: '{problem_size_k, params.problem_size.n()}'
    new: '{problem_size_k, params.problem_size.m()}'
    code: wrong
    says: 'fp16-m1-n8-k8 .*within \[0, 1:8\]'

pipeline depth:
  split_k_wrong_slice:
    subject: cutlass_gemm split_k_fp16
    file: cutlass:include/cutlass/gemm/kernel/gemm.h
    old: '.k() * params.gemm_k_size,'
    new: '.k() * Mma::Shape::kK,'
    code: wrong
    says: '-split2 '

empty and tiny sequences:
  masked_row_divides:
    subject: flash_fwd hdim64_fp16_causal
    file: flash-attention:csrc/flash_attn/src/softmax.h
    old: '? 1.f : 1.f / sum'
    new: '? 1.f / sum : 1.f / sum'
    code: wrong
    says: '-q2-k1-causal .* of out \(\d+ not finite'
  no_queries_no_gradient:
    subject: flash_bwd hdim64_fp16_causal
    file: flash-attention:csrc/flash_attn/src/flash_bwd_kernel.h
    old: '&& m_block < m_block_min) {'
    new: '@ return;'
    code: stale-state
    says: '-q0_\d+-k.* of dk \(\d+ unwritten'

input-dependent:
  negative_zero_kept:
    subject: cutlass_gemm sparse_fp16
    file: cutlass:include/cutlass/transform/kernel/sm90_sparse_gemm_compressor.hpp
    old: 'if constexpr (has_negative_zero_v<ElementA>)'
    which: all
    new: 'if constexpr (false)'
    code: wrong
    says: '-sparse '

rounding:
  tf32_truncated:
    subject: cutlass_gemm tf32
    file: cutlass:include/cutlass/numeric_conversion.h
    old: 'kRound = FloatRoundStyle::round_to_nearest'
    new: 'kRound = FloatRoundStyle::round_toward_zero'
    code: biased
    says: 'towards zero'

local damage:
  one_tile_of_v_stale:
    subject: flash_fwd hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_fwd_kernel.h
    old: 'tVgV(_, _, _, n_block), tVsV'
    which: 2
    new: 'tVgV(_, _, _, n_block - (n_block == 17)), tVsV'
    code: wrong
    says: '-k11\d\d .* of out'

32-bit offsets:
  row_offset_overflows:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/epilogue/threadblock/predicated_tile_iterator.h
    old: 'LongIndex(thread_offset.row()) * LongIndex(params_.stride)'
    new: 'thread_offset.row() * int(params_.stride)'
    tier: nightly
    code: error
    says: '-far_d .*illegal memory access'

alignment and strides:
  alignment_unchecked:
    subject: cutlass_gemm tf32
    file: cutlass:include/cutlass/gemm/kernel/gemm.h
    old: '!TensorRef_aligned(ref_A, kAlignmentA)'
    new: 'false'
    code: error
    says: 'misaligned address.*base refuses'
  dout_with_outs_strides:
    subject: flash_bwd hdim64_fp16_causal
    file: flash-attention:csrc/flash_attn/src/flash_bwd_preprocess_kernel.h
    old: 'bidh * params.do_head_stride'
    new: 'bidh * params.o_head_stride'
    code: wrong
    says: '-h2-.*-pad\d+ '

out of bounds:
  row_written_past_the_end:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/epilogue/threadblock/predicated_tile_iterator.h
    old: 'thread_start_row_) < extent_row_'
    which: 1
    new: 'thread_start_row_) <= extent_row_'
    code: out-of-bounds
    says: 'writes past the end of d'
  keys_read_past_the_end:
    subject: flash_fwd hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_fwd_kernel.h
    old: 'Is_even_MN, Is_even_K>(gmem_tiled_copy_QKV, tKgK('
    new: 'true, Is_even_K>(gmem_tiled_copy_QKV, tKgK('
    tier: nightly
    code: out-of-bounds
    says: '-memcheck .*Invalid __global__ read'

stale state:
  output_read_at_beta_zero:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/epilogue/thread/linear_combination.h
    old: 'return beta_ != ElementCompute(0);'
    new: 'return true;'
    code: stale-state
    says: 'only if its outputs start as zeros'
  stream_ignored:
    subject: cutlass_gemm multistage_fp16
    file: cutlass:include/cutlass/gemm/device/gemm.h
    old: 'smem_size, stream>>>'
    new: 'smem_size>>>'
    code: wrong-stream
    says: 'right on an idle stream'

races:
  deterministic_mode_ignored:
    subject: flash_bwd hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_bwd_kernel.h
    old: '0 : blockIdx.x * params.dq_accum_split_stride'
    new: '0 : 0'
    code: unrepeatable
    says: '-deterministic .*its result in dq'

deadlock:
  third_slice_waits:
    subject: cutlass_gemm split_k_fp16
    file: cutlass:include/cutlass/gemm/kernel/gemm.h
    old: 'lock = threadblock_tile_offset.k() + 1;'
    new: 'lock = 1;'
    code: hang
    says: '-split3 '

mixed types:
  b_read_as_a:
    subject: cutlass_gemm fp8_mixed
    file: cutlass:include/cute/arch/mma_sm90_gmma.hpp
    old: '.f32.e4m3.e5m2'
    which: all
    new: '.f32.e4m3.e4m3'
    code: wrong
    says: 'e4m3-b_e5m2-m1-n8-k16 '

paged cache:
  first_tile_at_the_start_of_its_page:
    subject: flash_decode hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_fwd_kernel.h
    old: '(n_block_max - 1) * kBlockN - block_table_idx * params.page_block_size'
    new: '0'
    code: wrong
    says: '-k129-page'
  pages_taken_to_be_in_order:
    subject: flash4_fwd hdim128_bf16_paged
    file: flash-attention-4:flash_attn/cute/paged_kv.py
    old: 'page_table_row[page_idx] if valid'
    new: 'page_table_row[0] + page_idx if valid'
    code: wrong
    says: '-page'

split-KV:
  empty_split_has_lse_0:
    subject: flash_decode hdim128_bf16
    file: flash-attention:csrc/flash_attn/src/flash_fwd_kernel.h
    old: 'gLSEaccum(row) = Split ? -INFINITY'
    new: 'gLSEaccum(row) = Split ? 0.f'
    code: wrong
    says: '-splits2 '

scores:
  alibi_from_the_top_left:
    subject: flash_fwd hdim64_fp16_softcap_alibi
    file: flash-attention:csrc/flash_attn/src/mask.h
    old: 'abs(row_idx + max_seqlen_k - max_seqlen_q - col_idx)'
    new: 'abs(row_idx - col_idx)'
    code: wrong
    says: '-alibi '
  clamped_for_capped:
    subject: flash_fwd hdim64_fp16_softcap_alibi
    file: flash-attention:csrc/flash_attn/src/utils.h
    old: 'cutlass::fast_tanh(tensor(i) * softcap)'
    new: 'fminf(fmaxf(tensor(i) * softcap, -1.f), 1.f)'
    code: wrong
    says: '-softcap'
  sink_in_the_wrong_base:
    subject: flash4_fwd hdim64_fp16_sinks
    file: flash-attention-4:flash_attn/cute/softmax.py
    old: 'sink_val * utils.LOG2_E'
    new: 'sink_val'
    code: wrong
    says: '-sinks '

scales:
  scale_of_the_first_block:
    subject: cutlass_scaled_gemm by_block
    file: cutlass:include/cutlass/gemm/collective/sm90_mma_tma_gmma_ss_warpspecialized_fp8_blockwise_scaling.hpp
    old: 'tSFBgSFB_k(_,_,_,*k_tile_iter)'
    new: 'tSFBgSFB_k(_,_,_,0)'
    code: wrong
    says: 'scaled_block-.*-k144 '
