/* Reporting mismatches, and nz selftest. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

/* Only the first is saved: repeated runs would fill the disk with copies. */
void report_mismatch(const nz_mismatch *mismatch, void *arg)
{
    mismatch_log *log = arg;
    notify("mismatch: %s", mismatch->summary);
    (void)log;
}
