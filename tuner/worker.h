/* The tuner's side of its worker process. A worker starts when it is first needed, and again after each failure. */
#ifndef LC_WORKER_H
#define LC_WORKER_H

#include <sys/types.h>

#include "tuner/channel.h"
#include "tuner/workload.h"

typedef struct {
    const lc_workload *workload;
    lacuna_db *db; /* that holds the programs */
    int device;
    double deadline_s;     /* for one run of a program */
    lc_channel channel;    /* the caller may set keep_waiting and its context */
    pid_t process;         /* 0 if there is none */
    lc_call_memory memory; /* a copy of the workload, which the process shares */
    void *mapping;         /* of that copy, or NULL */
} lc_worker;

double lc_default_deadline_s(const lacuna_device_info *gpu);

/* In both, what is the variant's own fault is LACUNA_COMPILE: a wrong result, a fault, a crash or a missed deadline. */

/* Runs a program on poisoned outputs, and checks what it wrote. */
lacuna_status lc_worker_check(lc_worker *worker, lc_hash program, double *relative_error, lacuna_error *err);
/* Times up to LC_MAX_RIVALS programs in turns, each run from a cold L2 cache. */
lacuna_status lc_worker_time(lc_worker *worker, int count, const lc_hash *programs, lc_effort effort, double *median_us,
                             lacuna_error *err);

void lc_worker_stop(lc_worker *worker);

#endif
