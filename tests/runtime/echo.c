/* The echo kernel, and databases that hold it. */
#include "tests/runtime/echo.h"

#include <elf.h>
#include <stdlib.h>

#include "runtime/problem.h"

static const char source[] =
    "#include \"templates/base/base.cuh\"\n"
    "struct Echo { int blocks, arrivals, maps_usable, first_key_length; float scale, k_scale; i64 cleared_offset; };\n"
    "KERNEL(echo, 32, 1) {\n"
    "    const lacuna_call &call = params.call;\n"
    "    if (threadIdx.x != 0) return;\n"
    "    int arrivals = atomicAdd((int *)params.regions[1], 1) + 1;\n"
    "    if (arrivals == gridDim.x + 1)\n"
    "        *(Echo *)call.out.data = {(int)gridDim.x, arrivals, params.maps_usable,\n"
    "                                  call.keys.lengths ? call.keys.lengths[0] : -1, call.scale, call.k_scale,\n"
    "                                  params.regions[1] - params.regions[0]};\n"
    "}\n";

const lacuna_problem echo_problem = {
    .pattern = "echo", .heads = 8, .kv_heads = 2, .dim = 64, .batch = 1, .q_len = 4096, .k_len = 4096};

lc_manifest echo_manifest(void) {
    return (lc_manifest){
        .unit_count = 1,
        .launch_count = 2,
        .region_count = 2,
        .precondition_count = 1,
        .launches = {{0, "echo", 32, 0, 1, {{{1}}}},
                     {0, "echo", 32, 64 * 1024, 2, {{{1, {{LC_SIZE_Q_ROWS, 16}}}}}, 1, {{LC_TENSOR_K, 2, 128, 1, 16}}}},
        .regions = {{{{{4, {{LC_SIZE_Q_ROWS}, {LC_SIZE_HEADS}}}}}}, {{{{4}}}, true}},
        .preconditions = {{LC_SIZE_K_LEN, 0, 100000, "the table ends there"}},
    };
}

lc_entry echo_entry(void) {
    lc_entry entry = {{echo_problem, 90, "", "plain:"}, lc_hash_format("echo"), "cap=50 window=64"};
    entry.choice.problem.parameters = entry.defaults;
    return entry;
}

/* One of its two tables of headers ends a cubin. */
static size_t cubin_bytes(const Elf64_Ehdr *header) {
    size_t sections = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    size_t segments = header->e_phoff + (size_t)header->e_phnum * header->e_phentsize;
    return sections > segments ? sections : segments;
}

void store_echo(lc_entry entry, const lc_manifest *given) {
    lc_manifest manifest = given ? *given : echo_manifest();
    lc_hash key = manifest.cubins[0] = lc_hash_format("cubin %d", entry.choice.arch);
    entry.choice.program = lc_hash_format("%s %d", entry.choice.variant, entry.choice.arch);
    if (!*entry.choice.measured_program.text && *entry.choice.gpu)
        entry.choice.measured_program = entry.choice.program;
    LC_ASSERT_OK(lc_problem_complete(&entry.choice.problem, &err));
    void *cubin = lc_test_cubin(source, entry.choice.arch == 90 ? "sm_90" : "sm_86");
    lacuna_db *db;
    LC_ASSERT_OK(lc_store_open("test.db", &db, &err));
    LC_ASSERT_OK(lc_begin(db, &err));
    LC_ASSERT_OK(lc_store_cubin(db, key, &(lc_cubin){cubin, cubin_bytes(cubin)}, &err));
    LC_ASSERT_OK(lc_store_manifest(db, entry.choice.program, &manifest, &err));
    LC_ASSERT_OK(lc_end(db, lc_store_entry(db, &entry, &err), &err));
    lacuna_db_close(db);
    free(cubin);
}

lacuna_status prepare_echo(const lacuna_problem *problem, int device, lacuna_plan **plan, lacuna_error *err) {
    lacuna_db *db;
    *plan = NULL;
    lacuna_status status = lacuna_db_open("test.db", &db, err);
    if (status == LACUNA_OK)
        status = lacuna_prepare(db, problem, device, plan, err);
    lacuna_db_close(db);
    return status;
}
