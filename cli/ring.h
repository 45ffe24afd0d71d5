/* lacuna explain --ranks P */
#ifndef LC_CLI_RING_H
#define LC_CLI_RING_H

#include "cli/problems.h"

lacuna_status lc_explain_ring(const lc_options *options, const lc_job *job, lacuna_error *err);

#endif
