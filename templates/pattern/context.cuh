// Where a piece of pattern code is evaluated.
#pragma once
#include "templates/base/base.cuh"

// Heads are the row's own in row_values, word and score; elsewhere they are those of the item's first row.
struct Context {
    const lc_params &params;
    int batch, q_len, k_len;                          // as the pattern sees them
    int row_begin, row_end, column_begin, column_end; // the tokens that this call holds
    int head, kv_head;
    int residue;
    int first; // query_token(c, tile, 0)
};
