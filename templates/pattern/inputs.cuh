// Reading a pattern's inputs, for the context's sequence. No data and no index can lead outside an input.
#pragma once
#include "templates/pattern/context.cuh"

template <class T> DEVICE const T *input_data(const Context &c, int input) {
    return (const T *)c.params.call.inputs[input].data + c.batch * c.params.call.inputs[input].batch_stride;
}

DEVICE int input_columns(const Context &c, int input) { return max(c.params.call.inputs[input].columns, 0); }

DEVICE bool has_row(const Context &c, int input, i64 row) { return row >= 0 && row < c.params.call.inputs[input].rows; }

template <class T> DEVICE T input_at(const Context &c, int input, i64 column) {
    return (u64)column < (u64)input_columns(c, input) ? __ldg(input_data<T>(c, input) + column) : 0;
}

DEVICE bool mask_at(const Context &c, int input, i64 row, i64 column) {
    return has_row(c, input, row) && (u64)column < (u64)input_columns(c, input) &&
           __ldg(input_data<uint8_t>(c, input) + row * c.params.call.inputs[input].row_stride + column);
}

// How many of `count` sorted numbers are below `limit`.
DEVICE int count_below(const int *sorted, int count, i64 limit) {
    int low = 0;
    NO_UNROLL
    while (count > 0) {
        int half = (u32)count / 2;
        bool below = __ldg(sorted + low + half) < limit;
        low += below ? half + 1 : 0;
        count = below ? count - half - 1 : half;
    }
    return low;
}

DEVICE int segment_of(const Context &c, int input, i64 token) {
    return count_below(input_data<int>(c, input), input_columns(c, input), min(token, 0x7fffffffll) + 1) - 1;
}

// The offset with that index, or the end of the tokens on whose side it lies.
DEVICE int segment_offset(const Context &c, int input, int index) {
    return index >= input_columns(c, input) ? LACUNA_MAX_LENGTH
                                            : clamp(input_at<int>(c, input, index), 0, LACUNA_MAX_LENGTH);
}

DEVICE int list_entry(const Context &c, int input, i64 head, i64 row, int column) {
    const lacuna_input &list = c.params.call.inputs[input];
    if (!has_row(c, input, row) || column >= list.columns)
        return -1;
    return __ldg(input_data<int>(c, input) + head * list.head_stride + row * list.row_stride + column);
}

DEVICE bool list_has(const Context &c, int input, i64 head, i64 row, i64 entry) {
    bool found = false;
    NO_UNROLL
    for (int column = 0; column < input_columns(c, input); column++)
        found |= list_entry(c, input, head, row, column) == entry;
    return found && entry >= 0;
}
