/* NVRTC, loaded when it is first needed: it may come from a toolkit or from a Python wheel. */
#ifndef LC_NVRTC_H
#define LC_NVRTC_H

#include "runtime/image.h"

typedef struct lc_nvrtc lc_nvrtc;

/* `path` is as lacuna_compiler_options.nvrtc_path. Release the result with free(). */
lacuna_status lc_nvrtc_load(const char *path, lc_nvrtc **out, lacuna_error *err);

/* Covers the source, the target and the options; and NVRTC's version, unless `nvrtc` is NULL. */
lc_hash lc_cubin_key(const lc_nvrtc *nvrtc, const char *source, const char *arch);

/* Safe from several threads. The caller frees out->data. A refusal is LACUNA_COMPILE, with NVRTC's log. */
lacuna_status lc_nvrtc_compile(const lc_nvrtc *nvrtc, const char *source, const char *arch, lc_cubin *out,
                               lacuna_error *err);

#endif
