// The kernels of a prefill, over the run_piece() of the chunked template or of the scan.

KERNEL(sum_pieces, THREADS, BLOCKS_PER_SM) {
    if constexpr (SPLIT > 0)
        for_pieces<false>(params, [&](const Piece &piece) { run_piece<false>(params, piece); });
}

KERNEL(prefill, THREADS, BLOCKS_PER_SM) {
    clear_padding(params.call);
    for_pieces<true>(params, [&](const Piece &piece) { run_piece<true>(params, piece); });
}
