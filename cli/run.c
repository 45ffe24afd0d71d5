/* lacuna run: attention on the tensors of a file, on the GPU or with the CPU reference. */
#include <string.h>

#include "cli/command.h"
#include "cli/files.h"
#include "cli/host_call.h"
#include "cli/print.h"
#include "cli/problems.h"
#include "common/error.h"

enum { CHECKED_ROWS = 256 };

/* With gradients, --variant is for the pass that it names a lowering of. The backward pass's have an equals sign. */
static const char *variant_for(const lc_host_call *host, lacuna_operation operation) {
    const char *variant = host->options->variant;
    if (!variant || !host->call.grad_out.data)
        return variant;
    return (variant[strcspn(variant, "=:")] == '=') == (operation == LACUNA_BACKWARD) ? variant : NULL;
}

/* Runs the call as that operation on the GPU, and records in `step` where its kernels came from. */
static lacuna_status run_on_gpu(const lc_host_call *host, const lacuna_problem *problem, cJSON *step,
                                lacuna_error *err) {
    const lc_options *options = host->options;
    lacuna_device_info gpu;
    lacuna_status status = lacuna_device_describe(options->device, &gpu, err);
    if (status == LACUNA_NO_DRIVER)
        return lc_fail(err, status, "%s. With --reference, the CPU computes the result", err->message);
    lacuna_compiler *compiler = NULL;
    lacuna_plan *plan = NULL;
    if (!status)
        status = lacuna_compiler_open(&(lacuna_compiler_options){.db_path = options->db}, &compiler, err);
    if (!status)
        status = lacuna_compiler_prepare(compiler, host->pattern, problem, options->device,
                                         variant_for(host, problem->operation), &plan, err);
    if (!status && !(status = lacuna_run_from_host(plan, &host->call, err))) {
        cJSON_AddStringToObject(step, "device", gpu.name);
        cJSON_AddStringToObject(step, "variant", lacuna_plan_info(plan)->variant);
        cJSON_AddStringToObject(step, "origin", lacuna_plan_info(plan)->origin_text);
        cJSON_AddBoolToObject(step, "compiled", lacuna_compile_count(compiler) > 0);
    }
    lacuna_plan_close(plan);
    lacuna_compiler_close(compiler);
    return status;
}

/* Computes one operation of the call, and checks it if that was asked. */
static lacuna_status compute(const lc_host_call *host, lacuna_operation operation, cJSON *step, lacuna_error *err) {
    lacuna_problem problem = host->problem;
    problem.operation = operation;
    if (host->options->reference)
        cJSON_AddStringToObject(step, "device", "the CPU reference");
    lacuna_status status = host->options->reference ? lacuna_reference(host->pattern, &problem, &host->call, err)
                                                    : run_on_gpu(host, &problem, step, err);
    double error;
    if (!status && host->options->check &&
        !(status = lacuna_check(host->pattern, &problem, &host->call, CHECKED_ROWS, &error, err)))
        cJSON_AddNumberToObject(step, "relative_error", error);
    return status;
}

static void print_step(const char *verb, const cJSON *step) {
    printf("%s on %s", verb, lc_json_text(step, "device"));
    if (cJSON_HasObjectItem(step, "variant"))
        printf(", %s (%s): %s",
               cJSON_IsTrue(cJSON_GetObjectItem(step, "compiled")) ? "compiled now" : "from the database",
               lc_json_text(step, "origin"), lc_json_text(step, "variant"));
    putchar('\n');
    if (cJSON_HasObjectItem(step, "relative_error"))
        printf("The result matches the CPU reference, with a relative error of %.1e\n",
               lc_json_number(step, "relative_error"));
}

static lacuna_status compute_and_write(lc_host_call *host, lacuna_error *err) {
    const lc_options *options = host->options;
    cJSON *report = cJSON_CreateObject();
    lc_json_add_problem(report, &host->problem);
    lacuna_status status =
        compute(host, host->problem.operation == LACUNA_LINEAR ? LACUNA_LINEAR : LACUNA_ATTENTION, report, err);
    if (!status && host->call.grad_out.data) {
        lc_narrow_out(host);
        status = host->status ? host->status
                              : compute(host, LACUNA_BACKWARD, cJSON_AddObjectToObject(report, "backward"), err);
    }
    if (!status && options->output)
        status = lc_tensor_file_write(options->output, host->results, host->result_count, err);
    if (!status && options->json) {
        lc_json_print(report);
    } else if (!status) {
        lc_print_problem(&host->problem);
        print_step("Ran", report);
        if (host->call.grad_out.data)
            print_step("Took the gradients", cJSON_GetObjectItem(report, "backward"));
        for (int i = 0; options->output && i < host->result_count; i++)
            printf("Wrote %s %s to %s\n", host->results[i].name, lc_label_array(&host->results[i]).text,
                   options->output);
    }
    cJSON_Delete(report);
    return status;
}

static lacuna_status run_job(const lc_options *options, const lc_job *job, lacuna_error *err) {
    lc_tensor_file *file = NULL;
    lacuna_status status = options->input ? lc_tensor_file_read(options->input, &file, err) : LACUNA_OK;
    if (status)
        return status;
    lc_host_call host = {
        .options = options, .pattern = job->pattern, .file = file, .problem = job->problem, .err = err};
    lc_bind_attention(&host);
    lc_bind_gradients(&host);
    lc_tensor_file_free(file);
    host.file = NULL;
    status =
        host.status && options->input ? lc_fail(err, host.status, "%s: %s", options->input, err->message) : host.status;
    if (!status && options->random)
        status = lacuna_sample_inputs(job->pattern, &host.problem, host.call.inputs, err);
    if (!status)
        status = compute_and_write(&host, err);
    if (options->random)
        lacuna_sample_inputs_free(host.call.inputs);
    lc_host_call_free(&host);
    return status;
}

static lacuna_status run(const lc_options *options, lacuna_error *err) {
    if ((options->input != NULL) == options->random)
        return lc_fail(err, LACUNA_INVALID, "give either --input FILE.safetensors or --random");
    if (!options->output && !options->check)
        return lc_fail(err, LACUNA_INVALID,
                       "give --output FILE.safetensors, or --check to test the result without keeping it");
    lacuna_status status = lc_refuse_same_file(options->input, options->output, err);
    if (!status && options->reference)
        status = lc_refuse_options(options, LC_TAKES(VARIANT), "cannot go with --reference", err);
    return status ? status : lc_with_one_job(options, run_job, err);
}

const lc_command lc_run_command = {
    .name = "run",
    .summary = "Compute attention on the tensors of a safetensors file.",
    .details =
        "The input holds q, k and v as [batch, token, head, dim] in BF16 or F16, and each input of the pattern under "
        "its name. It may hold lengths, or q_lengths and k_lengths, as I32 [batch]. Sizes come from the file, and "
        "--dtype converts it. The output holds out, and lse as F32 [batch, token, head]. If the input holds grad_out, "
        "and perhaps grad_lse, the output also holds grad_q, grad_k, grad_v and any grad_sinks. Kernels that the "
        "database lacks are compiled and stored.\n\n"
        "A linear layer also reads gate and out_gate if it has them, its weights under their names, and state if the "
        "file has one. Its output holds out and state.\n\n"
        "Examples:\n"
        "  lacuna run my_mask.lua --input in.safetensors --output out.safetensors\n"
        "  lacuna run causal --input in.safetensors --output cpu.safetensors --reference\n"
        "  lacuna run my_mask.lua --random --tokens 1000 --heads 2 --backward --check",
    .usage = "PATTERN",
    .most_arguments = 1,
    .options = LC_TAKES_RANGE(SET, DTYPE) | LC_TAKES(FLOAT32_OUT) | LC_TAKES(PINNED) | LC_TAKES(BACKWARD) |
               LC_TAKES(DETERMINISTIC) | LC_TAKES(VARIANT) | LC_TAKES_RANGE(INPUT, CHECK) |
               LC_TAKES_RANGE(DEVICE, JSON),
    .run = run,
};
