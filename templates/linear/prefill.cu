// The kernels of a prefill, over the run_piece() of the chunked template or of the scan.

KERNEL(THREADS, BLOCKS_PER_SM) sum_pieces(const __grid_constant__ lc_params params) {
    if constexpr (SPLIT > 0)
        for_pieces<false>(params, [&](const Piece &piece) { run_piece<false>(params, piece); });
}

KERNEL(THREADS, BLOCKS_PER_SM) prefill(const __grid_constant__ lc_params params) {
    clear_padding(params.call);
    for_pieces<true>(params, [&](const Piece &piece) { run_piece<true>(params, piece); });
}
