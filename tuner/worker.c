/* Starting the worker, asking things of it, and telling how it died. */
#include "tuner/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "tuner/compiler.h"
#include "tuner/installed.h"

enum { DEADLINE_S = 30, SIMULATED_DEADLINE_S = 600, LEAST_START_DEADLINE_S = 120, COPIED_BYTES = 1 << 22 };

double lc_default_deadline_s(const lacuna_device_info *gpu) {
    return gpu->simulated ? SIMULATED_DEADLINE_S : DEADLINE_S;
}

/* Returns the wait status. One that has died already keeps its own. */
static int end_process(lc_worker *worker) {
    int ending = 0;
    kill(worker->process, SIGKILL);
    while (waitpid(worker->process, &ending, 0) < 0 && errno == EINTR)
        continue;
    close(worker->channel.socket);
    worker->process = 0;
    return ending;
}

void lc_worker_stop(lc_worker *worker) {
    if (worker->process)
        end_process(worker);
    if (worker->mapping)
        munmap(worker->mapping, lc_shared_bytes(&worker->memory));
    worker->mapping = NULL;
}

static lacuna_status fail_lost_worker(lc_worker *worker, lacuna_error *err) {
    int ending = end_process(worker);
    if (worker->channel.state == LC_STOPPED)
        return lc_interrupted(err);
    if (worker->channel.state == LC_LATE)
        return lc_fail(err, LACUNA_COMPILE, "it did not finish within the deadline of %g s", worker->deadline_s);
    if (!WIFSIGNALED(ending))
        return lc_fail(err, LACUNA_COMPILE, "the worker process exited with status %d", WEXITSTATUS(ending));
    if (WTERMSIG(ending) == SIGKILL || WTERMSIG(ending) == SIGTERM) /* No kernel causes these. */
        return lc_fail(err, LACUNA_INTERRUPTED, "the worker process was killed, perhaps for lack of memory");
    return lc_fail(err, LACUNA_COMPILE, "the worker process crashed: %s", strsignal(WTERMSIG(ending)));
}

/* CUDA does not survive a fork without an exec. In a process group of its own, the worker does not see Ctrl-C. */
static int spawn(char *path, int socket, int spans, pid_t *process) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, LC_WORKER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, spans, LC_WORKER_SPANS);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawn(process, path, &actions, &attributes, (char *[]){path, "--serve", NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static lacuna_status start_process(lc_worker *worker, int spans, lacuna_error *err) {
    char path[PATH_MAX];
    if (!lc_find_installed(LC_WORKER, path))
        return lc_fail(err, LACUNA_IO, "the tuner's worker program is missing: it belongs at '%s'", path);
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return lc_fail(err, LACUNA_IO, "cannot make a socket for the worker: %s", strerror(errno));
    int failure = spawn(path, sockets[1], spans, &worker->process);
    close(sockets[1]);
    if (failure) {
        close(sockets[0]);
        worker->process = 0;
        return lc_fail(err, LACUNA_IO, "cannot start '%s': %s", path, strerror(failure));
    }
    worker->channel.socket = sockets[0];
    worker->channel.state = LC_OPEN;
    return LACUNA_OK;
}

/* After a fault the worker's context is beyond repair, so any failure ends the process. */
static lacuna_status receive_reply(lc_worker *worker, lc_reply *reply, lacuna_error *err) {
    if (!lc_receive(&worker->channel, reply, sizeof *reply))
        return fail_lost_worker(worker, err);
    if (reply->error.status == LACUNA_OK)
        return LACUNA_OK;
    lc_worker_stop(worker);
    return lc_fail(err, reply->error.status == LACUNA_NO_MEMORY ? LACUNA_NO_MEMORY : LACUNA_COMPILE, "%s",
                   reply->error.message);
}

static lacuna_status share_workload(lc_worker *worker, int file, lacuna_error *err) {
    const lc_workload *workload = worker->workload;
    int input_count = 0;
    const lacuna_input_declaration *inputs =
        workload->pattern ? lc_graph_inputs(workload->pattern->graph, &input_count) : NULL;
    lc_find_call_memory(&workload->problem, input_count, inputs, &workload->call, &worker->memory);
    const lc_call_memory original = worker->memory;
    if (ftruncate(file, (off_t)lc_shared_bytes(&original)) != 0 ||
        !(worker->mapping = lc_map_spans(file, &worker->memory)))
        return lc_fail(err, LACUNA_NO_MEMORY, "cannot share the workload with the worker: %s", strerror(errno));
    for (int i = 0; i < original.span_count; i++) {
        const lc_span *span = &original.spans[i];
#pragma omp parallel for if (span->bytes > COPIED_BYTES)
        for (size_t at = 0; at < span->bytes; at += COPIED_BYTES)
            memcpy(worker->memory.spans[i].host + at, span->host + at, MIN(span->bytes - at, COPIED_BYTES));
    }
    return LACUNA_OK;
}

static lacuna_status start(lc_worker *worker, lacuna_error *err) {
    lc_worker_stop(worker);
    /* The descriptor must not be one of those that spawn() overwrites first. */
    int created = memfd_create("lacuna", MFD_CLOEXEC), file = fcntl(created, F_DUPFD_CLOEXEC, LC_WORKER_SPANS + 1);
    lacuna_status status = share_workload(worker, file, err);
    if (status == LACUNA_OK)
        status = start_process(worker, file, err);
    close(created);
    close(file);
    LC_TRY(status);
    worker->channel.deadline_s = lc_now_s() + fmax(worker->deadline_s, LEAST_START_DEADLINE_S);
    lc_opening opening = {LC_OPENING_BYTES, worker->device, worker->workload->problem, worker->memory};
    lc_send(&worker->channel, &opening, sizeof opening);
    lc_reply reply;
    lacuna_error why;
    status = receive_reply(worker, &reply, &why);
    if (status == LACUNA_OK)
        return status;
    return lc_fail(err, status == LACUNA_COMPILE ? LACUNA_CUDA : status, "%s%s",
                   status == LACUNA_INTERRUPTED ? "" : "the worker could not start: ", why.message);
}

static lacuna_status send_programs(lc_worker *worker, int count, const lc_hash *programs, lacuna_error *err) {
    lc_image *image = malloc(sizeof *image);
    if (!image)
        return lc_no_memory(err);
    lacuna_status status = LACUNA_OK;
    for (int i = 0; status == LACUNA_OK && i < count; i++) {
        status = lc_read_image(worker->db, programs[i], image, err);
        if (status == LACUNA_OK)
            lc_send_image(&worker->channel, image);
        lc_image_free(image);
    }
    free(image);
    return status;
}

static lacuna_status ask(lc_worker *worker, lc_request request, const lc_hash *programs, lc_reply *reply,
                         lacuna_error *err) {
    if (!worker->process)
        LC_TRY(start(worker, err));
    worker->channel.deadline_s = 0; /* Waiting for a locked database is no fault of a variant. */
    lc_send(&worker->channel, &request, sizeof request);
    lacuna_status status = send_programs(worker, request.image_count, programs, err);
    if (status != LACUNA_OK) {
        lc_worker_stop(worker);
        return status;
    }
    int runs = request.image_count * (request.kind == LC_TIME ? request.effort.least_rounds : 1);
    worker->channel.deadline_s = lc_now_s() + worker->deadline_s * runs + request.effort.budget_us * 1e-6;
    return receive_reply(worker, reply, err);
}

lacuna_status lc_worker_check(lc_worker *worker, lc_hash program, double *relative_error, lacuna_error *err) {
    lc_reply reply;
    LC_TRY(ask(worker, (lc_request){LC_RUN, 1}, &program, &reply, err));
    lc_workload finished = *worker->workload;
    finished.call = worker->memory.call;
    lacuna_status status = lc_workload_check(&finished, relative_error, err);
    if (status != LACUNA_OK)
        lc_worker_stop(worker); /* A wrong kernel may have overwritten the inputs too. */
    return status;
}

lacuna_status lc_worker_time(lc_worker *worker, int count, const lc_hash *programs, lc_effort effort, double *median_us,
                             lacuna_error *err) {
    lc_reply reply;
    LC_TRY(ask(worker, (lc_request){LC_TIME, count, effort}, programs, &reply, err));
    memcpy(median_us, reply.median_us, count * sizeof *median_us);
    return LACUNA_OK;
}
