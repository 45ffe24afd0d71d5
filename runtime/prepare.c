/* From a problem to a plan, by look-up alone; and what to say when that misses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "runtime/names.h"
#include "runtime/plan.h"
#include "runtime/problem.h"

/* By the option's bit. */
static const char *const option_flags[] = {"--float32-out",   "--fp8",    "--rolling",     "--dropout",
                                           "--deterministic", "--pinned", "--mixed-batch", "--float32-gate"};

/* Writes a space and then one word of a shell command. */
static void write_word(FILE *out, const char *word, size_t length) {
    bool plain = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:") >= length;
    fputs(plain ? " " : " '", out);
    for (size_t i = 0; i < length; i++) {
        if (word[i] == '\'')
            fputs("'\\''", out);
        else
            fputc(word[i], out);
    }
    fputs(plain ? "" : "'", out);
}

static void write_build_command(FILE *out, const lacuna_problem *problem, int arch, const char *db_path) {
    fputs("lacuna build", out);
    if (*problem->pattern)
        write_word(out, problem->pattern, strlen(problem->pattern));
    const char *setting;
    size_t length;
    for (const char *rest = problem->parameters; (length = lc_next_setting(&rest, &setting));) {
        fputs(" --set", out);
        write_word(out, setting, length);
    }
    if (problem->operation != LACUNA_ATTENTION)
        fprintf(out, " --operation %s", lc_operation_names[problem->operation]);
    fprintf(out, " --tokens %d", problem->k_len);
    if (problem->q_len != problem->k_len)
        fprintf(out, " --queries %d", problem->q_len);
    fprintf(out, " --batch %d --heads %d --kv-heads %d --dim %d --dtype %s", problem->batch, problem->heads,
            problem->kv_heads, problem->dim, lc_dtype_names[problem->dtype]);
    if (problem->value_dim != problem->dim)
        fprintf(out, " --value-dim %d", problem->value_dim);
    if (problem->page_size)
        fprintf(out, " --page-size %d", problem->page_size);
    for (int bit = 0; bit < LC_COUNT(option_flags); bit++) {
        if (problem->options >> bit & 1)
            fprintf(out, " %s", option_flags[bit]);
    }
    fprintf(out, " --arch sm_%d --db", arch);
    write_word(out, db_path, strlen(db_path));
}

static lacuna_status fail_miss(const lacuna_db *db, const lacuna_problem *problem, int arch, const char *reason,
                               lacuna_error *err) {
    char command[2048] = "";
    FILE *out = fmemopen(command, sizeof command - 1, "w");
    if (!out)
        return lc_no_memory(err);
    write_build_command(out, problem, arch, db->path);
    fclose(out);
    return lc_fail(err, LACUNA_NOT_FOUND, "the database '%s' has no kernel for '%s': %s. To add one, run: %s", db->path,
                   *problem->pattern ? problem->pattern : lc_operation_names[problem->operation], reason, command);
}

/* A match that cannot serve this problem on this GPU is LACUNA_NOT_FOUND, with the reason. */
static lacuna_status load_match(const lc_match *match, const lacuna_problem *problem, const lacuna_device_info *gpu,
                                int device, lacuna_plan **out, lacuna_error *why) {
    if (!*match->choice.program.text)
        return lc_fail(why, LACUNA_NOT_FOUND, "its choice was imported but never compiled");
    lc_image *image = malloc(sizeof *image);
    if (!image)
        return lc_no_memory(why);
    lacuna_status status = lc_read_image(match->db, match->choice.program, image, why);
    if (status == LACUNA_OK && lc_check_fit(&image->manifest, problem, gpu, why) != LACUNA_OK)
        status = LACUNA_NOT_FOUND;
    if (status == LACUNA_OK)
        status = lc_plan_load(image, &match->choice, match->origin, device, out, why);
    lc_image_free(image);
    free(image);
    return status;
}

static lacuna_status look_up(lacuna_db *db, lacuna_problem problem, const lacuna_device_info *gpu, int device,
                             lacuna_plan **out, lacuna_error *why) {
    lc_hash hash;
    char *parameters;
    LC_TRY(lc_find_pattern(db, problem.pattern, problem.parameters, &hash, &parameters, why));
    problem.parameters = parameters;
    lc_matches list = {0};
    lacuna_status status = lc_find_matches(db, &problem, hash.text, gpu, &list, why);
    if (status == LACUNA_OK)
        status =
            lc_fail(why, LACUNA_NOT_FOUND, "none is for sm_%d with this dtype, head shape and cache layout", gpu->arch);
    for (int i = 0; status == LACUNA_NOT_FOUND && i < list.count; i++)
        status = load_match(&list.matches[i], &problem, gpu, device, out, why);
    lc_matches_free(&list);
    free(parameters);
    return status;
}

lacuna_status lacuna_prepare(lacuna_db *db, const lacuna_problem *problem, int device, lacuna_plan **out,
                             lacuna_error *err) {
    *out = NULL;
    if (!db || !problem)
        return lc_fail(err, LACUNA_INVALID, "the %s is NULL", db ? "problem" : "database");
    lacuna_problem normal = *problem;
    LC_TRY(lc_problem_complete(&normal, err));
    if (lc_takes_pattern(normal.operation) && !*normal.pattern)
        return lc_fail(err, LACUNA_INVALID, "the problem names no pattern");
    lacuna_device_info gpu;
    LC_TRY(lacuna_device_describe(device, &gpu, err));

    lacuna_error why;
    sqlite3_mutex_enter(sqlite3_db_mutex(db->sqlite)); /* Threads would overwrite each other's SQLite errors. */
    lacuna_status status = look_up(db, normal, &gpu, device, out, &why);
    sqlite3_mutex_leave(sqlite3_db_mutex(db->sqlite));
    if (status == LACUNA_NOT_FOUND)
        return fail_miss(db, &normal, gpu.arch, why.message, err);
    return status == LACUNA_OK ? status : lc_fail(err, status, "%s", why.message);
}
