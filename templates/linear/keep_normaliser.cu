// Copies each state's last row to the workspace. Every slice of a head reads that row, and one of them may replace it.
#include "templates/linear/tensors.cuh"

KERNEL(keep_normaliser, FEATURES, 1) {
    const lacuna_call &call = params.call;
    for (i64 item = blockIdx.x; call.state_in.data && item < (i64)call.batch * call.heads; item += gridDim.x) {
        const int batch = item / call.heads, head = item % call.heads;
        kept_normaliser(params, batch, head)[threadIdx.x] =
            ((const float *)row_at<4>(call.state_in, batch, VALUE_DIM, head))[threadIdx.x];
    }
}
