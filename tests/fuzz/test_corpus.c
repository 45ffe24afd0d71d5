/* Replays the corpus: each target's seeds, and the inputs that once found a fault. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

TestSuite(corpus, .init = lc_test_enter_scratch, .fini = lc_test_leave_scratch);

/* A file whose name starts with "bad_" must be refused, and any other accepted. */
Test(corpus, each_file_is_accepted_or_refused_as_its_name_says) {
    for (const lc_fuzz_target *target = lc_fuzz_targets; target->name; target++) {
        char *names;
        glob_t found;
        cr_assert(asprintf(&names, CORPUS_FOLDER "/%s/*", target->name) > 0 && glob(names, 0, NULL, &found) == 0,
                  "'%s' has no corpus", target->name);
        for (char **path = found.gl_pathv; *path; path++) {
            size_t bytes;
            char *data = lc_test_read(*path, &bytes);
            cr_expect_eq(lc_fuzz(target, data, bytes), strncmp(basename(*path), "bad_", 4) != 0, "%s", *path);
            free(data);
        }
        globfree(&found);
        free(names);
    }
}
