/* A pattern's per-call inputs for `lacuna run`, each from the tensor of its name. */
#include "cli/host_call.h"
#include "cli/print.h"
#include "common/error.h"

/* A tensor has the last of its kind's axes. Without a batch or head axis, or with one of size 1, it is shared. */
typedef enum { BATCH, HEAD, ROW, COLUMN, AXIS_COUNT } input_axis;

static const struct {
    lc_element_type type;
    int rank, least_rank;
    input_axis axes[AXIS_COUNT];
    const char *shape;
} layouts[] = {
    [LACUNA_INPUT_SCALAR] = {LC_ELEMENT_I32, 1, 0, {BATCH}, "I32 [batch]"},
    [LACUNA_INPUT_FLAGS] = {LC_ELEMENT_BOOL, 2, 1, {BATCH, COLUMN}, "BOOL [batch, token]"},
    [LACUNA_INPUT_INTEGERS] = {LC_ELEMENT_I32, 2, 1, {BATCH, COLUMN}, "I32 [batch, token]"},
    [LACUNA_INPUT_SEGMENTS] = {LC_ELEMENT_I32, 2, 1, {BATCH, COLUMN}, "I32 [batch, segments + 1], of sorted offsets"},
    [LACUNA_INPUT_LIST] = {LC_ELEMENT_I32, 4, 2, {BATCH, HEAD, ROW, COLUMN}, "I32 [batch, head, query block, entry]"},
    [LACUNA_INPUT_MASK] = {LC_ELEMENT_BOOL, 3, 2, {BATCH, ROW, COLUMN}, "BOOL [batch, query, key]"},
    [LACUNA_INPUT_FLOATS] = {LC_ELEMENT_F32, 2, 1, {BATCH, COLUMN}, "F32 [head]"},
};

typedef struct {
    int64_t extents[AXIS_COUNT], strides[AXIS_COUNT];
} input_shape;

/* Returns false if the tensor has too few axes or too many. Further axes of size 1 do no harm. */
static bool match_axes(const lc_array *array, const lacuna_input_declaration *declared, input_shape *shape) {
    *shape = (input_shape){.extents = {1, 1, 1, 1}};
    const bool headless = declared->sharing == LACUNA_SHARED_BY_HEADS && array->rank < AXIS_COUNT;
    int own = array->rank;
    if (declared->kind == LACUNA_INPUT_SCALAR && own == 2 && array->shape[1] == 1)
        own--;
    int64_t stride = 1;
    for (int i = layouts[declared->kind].rank - 1; i >= 0 && own > 0; i--) {
        const input_axis axis = layouts[declared->kind].axes[i];
        if (axis == HEAD && headless)
            continue;
        const int64_t extent = shape->extents[axis] = array->shape[--own];
        shape->strides[axis] = extent > 1 ? stride : 0;
        stride *= extent;
    }
    while (own > 0 && array->shape[own - 1] == 1)
        own--;
    return own == 0 && array->rank >= layouts[declared->kind].least_rank;
}

/* What is wrong with the extents, or an empty phrase. */
static lc_phrase check_extents(const lacuna_call *call, const lacuna_input_declaration *declared,
                               const int64_t *extents) {
    const int heads = declared->sharing == LACUNA_PER_HEAD      ? call->heads
                      : declared->sharing == LACUNA_PER_KV_HEAD ? call->kv_heads
                                                                : 1;
    if (extents[BATCH] != 1 && extents[BATCH] != call->batch)
        return lc_say("a batch of %d", call->batch);
    if (extents[HEAD] != 1 && extents[HEAD] != heads)
        return lc_say_counted(heads, "head");
    if (extents[ROW] > LACUNA_MAX_LENGTH || extents[COLUMN] > LACUNA_MAX_LENGTH)
        return lc_say("sizes of at most %d", LACUNA_MAX_LENGTH);
    if (declared->kind == LACUNA_INPUT_FLOATS && extents[COLUMN] != call->heads)
        return lc_say_counted(call->heads, "head");
    if (declared->per_token && extents[COLUMN] < call->keys.capacity)
        return lc_say_counted(call->keys.capacity, "token");
    if (declared->kind == LACUNA_INPUT_LIST) {
        const int64_t rows = ((int64_t)call->queries.capacity + declared->query_block - 1) / declared->query_block;
        if (extents[ROW] < rows || extents[COLUMN] > declared->entries)
            return lc_say("%s of %d and at most %s", lc_say_counted(rows, "query block").text, declared->query_block,
                          lc_say_counted(declared->entries, "entry").text);
    }
    return (lc_phrase){0};
}

static void check_offsets(lc_host_call *host, const lc_array *array, const lacuna_input *input) {
    const int32_t *offsets = input->data;
    for (int64_t i = 0; !host->status && i < lc_array_elements(array); i++)
        if (offsets[i] < 0 || (i % input->columns && offsets[i] < offsets[i - 1]))
            LC_HOST_FAIL(
                host, "'%s' holds %d out of order, but it must hold offsets that rise from 0, such as [0, 300, 1024]",
                array->name, offsets[i]);
}

/* This shape has a meaning, but seldom the one intended. */
static void warn_of_width(const lacuna_call *call, const lacuna_input_declaration *declared,
                          const lacuna_input *input) {
    if (declared->kind == LACUNA_INPUT_SEGMENTS && input->columns == call->keys.capacity)
        fprintf(stderr, "Warning: '%s' has an entry for each token, but it is read as offsets, not as ids.\n",
                declared->name);
}

static void bind_input(lc_host_call *host, const lacuna_input_declaration *declared, lacuna_input *input) {
    const bool shared_list = declared->kind == LACUNA_INPUT_LIST && declared->sharing == LACUNA_SHARED_BY_HEADS;
    const char *wanted = shared_list ? "I32 [batch, query block, entry]" : layouts[declared->kind].shape;
    const lc_array *array = lc_tensor_file_find(host->file, declared->name);
    if (!array) {
        LC_HOST_FAIL(host, "the pattern reads the input '%s', but there is no such tensor. It is %s", declared->name,
                     wanted);
        return;
    }
    input_shape shape;
    const bool matched = match_axes(array, declared, &shape);
    const lc_phrase fault = matched ? check_extents(&host->call, declared, shape.extents) : (lc_phrase){0};
    if (!matched || *fault.text)
        LC_HOST_FAIL(host, "'%s' is %s, but it must be %s%s%s", declared->name, lc_label_array(array).text, wanted,
                     matched ? ", with " : "", fault.text);
    *input = (lacuna_input){.data = lc_convert_array(host, array, layouts[declared->kind].type),
                            .batch_stride = shape.strides[BATCH],
                            .head_stride = shape.strides[HEAD],
                            .row_stride = shape.strides[ROW],
                            .rows = (int32_t)shape.extents[ROW],
                            .columns = (int32_t)shape.extents[COLUMN]};
    if (declared->kind == LACUNA_INPUT_SEGMENTS)
        check_offsets(host, array, input);
    if (!host->status)
        warn_of_width(&host->call, declared, input);
}

void lc_bind_inputs(lc_host_call *host) {
    lacuna_pattern_details details;
    lacuna_pattern_info(host->pattern, &details);
    for (int i = 0; i < details.input_count; i++)
        bind_input(host, &details.inputs[i], &host->call.inputs[i]);
}
