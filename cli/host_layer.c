/* A linear layer's tensors for `lacuna run`: its gates, state and weights. */
#include <string.h>

#include "cli/host_call.h"
#include "cli/print.h"
#include "common/error.h"

bool lc_has_state(const lacuna_pattern *pattern) {
    lacuna_layer_details layer;
    const lacuna_problem any = {LACUNA_LINEAR, .heads = 1, .dim = 32};
    return lacuna_layer_info(pattern, &any, &layer, NULL) == LACUNA_OK && layer.shape.state_rows > 0;
}

/* The file's tensor as that type, which must have the shape. A last extent of 0 is no axis. */
static lacuna_tensor bind_shaped(lc_host_call *host, const lc_array *array, lc_element_type type,
                                 const int64_t shape[4], const char *axes) {
    const lc_array wanted = lc_array_of(array->name, type, shape);
    if (array->rank != wanted.rank || memcmp(array->shape, wanted.shape, wanted.rank * sizeof *shape) != 0)
        LC_HOST_FAIL(host, "'%s' is %s, but the layer takes %s, as %s", array->name, lc_label_array(array).text,
                     lc_label_array(&wanted).text, axes);
    return lc_dense_tensor(lc_convert_array(host, array, type), shape);
}

static void bind_gate(lc_host_call *host, int columns) {
    lacuna_call *call = &host->call;
    const int64_t shape[] = {call->batch, call->queries.capacity, call->heads, columns > 1 ? columns : 0};
    const char *axes = columns > 1 ? "[batch, token, head, channel]" : "[batch, token, head]";
    const lc_array *array = host->file ? lc_tensor_file_find(host->file, "gate") : NULL;
    if (!host->file) {
        /* A gate may be the logarithm of a decay, so its sign is set. */
        call->gate = lc_bind_tensor(host, "gate", shape);
        for (int64_t i = 0; call->gate.data && i < call->gate.batch_stride * call->batch; i++)
            ((uint16_t *)call->gate.data)[i] |= 0x8000;
    } else if (!array) {
        LC_HOST_FAIL(host, "the layer reads a gate, but there is no tensor 'gate'. It is %s", axes);
    } else if (array->type == lc_element_of(host->problem.dtype)) {
        call->gate = bind_shaped(host, array, array->type, shape, axes);
    } else {
        call->gate = bind_shaped(host, array, LC_ELEMENT_F32, shape, axes);
        host->problem.options |= LACUNA_FLOAT32_GATE;
    }
}

/* A state's heads come before its rows. */
static lacuna_tensor as_state(lacuna_tensor dense) {
    return (lacuna_tensor){dense.data, dense.batch_stride, dense.head_stride, dense.token_stride};
}

static void bind_state(lc_host_call *host) {
    lacuna_call *call = &host->call;
    const int64_t shape[] = {call->batch, call->heads, call->layer.state_rows, call->layer.state_columns};
    const lc_array *array = host->file ? lc_tensor_file_find(host->file, "state") : NULL;
    if (array)
        call->state_in = as_state(bind_shaped(host, array, LC_ELEMENT_F32, shape, "[batch, head, value, key]"));
    call->state_out = as_state(lc_bind_result(host, "state", LC_ELEMENT_F32, shape));
}

static void bind_weights(lc_host_call *host, const lacuna_input_declaration *declared, lacuna_input *input) {
    const bool per_head = declared->sharing == LACUNA_PER_HEAD;
    const lc_phrase wanted = per_head ? lc_say("%d floats for each of %d heads", declared->entries, host->call.heads)
                             : declared->entries ? lc_say("[%d, %d]", declared->weight_rows, declared->entries)
                                                 : lc_say("[%d, tokens]", declared->weight_rows);
    const lc_array *array = lc_tensor_file_find(host->file, declared->name);
    if (!array) {
        LC_HOST_FAIL(host, "the layer reads the weights '%s', but there is no such tensor. They are %s", declared->name,
                     wanted.text);
        return;
    }
    const int64_t columns = lc_array_elements(array) / declared->weight_rows;
    const bool fits =
        per_head ? columns == (int64_t)declared->entries * host->call.heads
                 : array->rank == 2 && array->shape[0] == declared->weight_rows &&
                       (declared->entries ? columns == declared->entries : columns >= host->call.keys.capacity);
    if (!fits || columns > LACUNA_MAX_LENGTH)
        LC_HOST_FAIL(host, "'%s' is %s, but it must hold %s", declared->name, lc_label_array(array).text, wanted.text);
    *input = (lacuna_input){lc_convert_array(host, array, LC_ELEMENT_F32), .row_stride = columns,
                            .rows = declared->weight_rows, .columns = (int32_t)columns};
}

void lc_bind_layer(lc_host_call *host) {
    lacuna_layer_details layer;
    lacuna_call *call = &host->call;
    if (host->status || (host->status = lacuna_layer_info(host->pattern, &host->problem, &layer, host->err)))
        return;
    call->layer = layer.shape;
    if (layer.shape.gate_columns)
        bind_gate(host, layer.shape.gate_columns);
    if (layer.shape.out_gate_columns)
        call->out_gate =
            lc_bind_tensor(host, "out_gate",
                           (int64_t[]){call->batch, call->queries.capacity, call->heads, layer.shape.out_gate_columns});
    if (layer.shape.state_rows)
        bind_state(host);
    for (int i = 0; host->file && i < layer.input_count; i++)
        bind_weights(host, &layer.inputs[i], &call->inputs[i]);
}
