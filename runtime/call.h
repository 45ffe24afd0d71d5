/* Checking a call against its problem, with only what the host can see. */
#ifndef LC_CALL_H
#define LC_CALL_H

#include "runtime/tensors.h"

/* Checks the counts and options. Then *empty says whether the call has nothing to write. */
lacuna_status lc_check_call(const lacuna_problem *problem, const lacuna_call *call, bool *empty, lacuna_error *err);

/* These are for a call that passed, and is not empty. Only on the device must rows be aligned. */
lacuna_status lc_check_tensors(int count, const lc_shaped_tensor *tensors, bool on_device, lacuna_error *err);
lacuna_status lc_check_inputs(const lacuna_problem *problem, int count, const lacuna_input_declaration *declared,
                              const lacuna_call *call, lacuna_error *err);

void lc_call_sizes(const lacuna_problem *problem, const lacuna_call *call, int sm_count, int64_t sizes[LC_SIZE_COUNT]);

/* Whether a call of a linear layer has that layer's tensors. */
lacuna_status lc_check_layer(const lacuna_problem *problem, const lacuna_layer_shape *layer, const lacuna_call *call,
                             lacuna_error *err);

/* Whether a rolling cache is large enough for the pattern, as far as the host can tell. */
lacuna_status lc_check_rolling(const lacuna_problem *problem, const lacuna_retention *retention,
                               const lacuna_call *call, lacuna_error *err);

#endif
