#include "ops/checks/compare.h"
#include "ops/checks/state.h"

#include <stdio.h>

static _Thread_local bool reporting;

bool nz_is_reporting(void)
{
    return reporting;
}

void nz_report(nz_job *job, const char *op, int attr_count, const char *subject,
               const nz_difference *difference)
{
    nz_checks *checks = job->stream->device->checks;
    if (job->status != NZ_OK)
        return;
    checks->comparisons++;
    if (difference->mismatch.count == 0)
        return;
    checks->mismatches++;
    nz_error_set("%s", difference->text);
    if (subject)
        nz_error_prefix("%s", subject);
    if (job->variable)
        nz_error_prefix("variable '%.200s'", job->variable);
    if (!checks->on_mismatch || reporting) {
        job->status = NZ_MISMATCH;
        return;
    }
    char summary[NZ_MESSAGE_SIZE];
    nz_error_prefix("%s", op);
    snprintf(summary, sizeof summary, "%s", nz_last_error());
    nz_mismatch m = difference->mismatch;
    m.op = op;
    m.variable = job->variable;
    m.summary = summary;
    m.inputs = job->in;
    m.input_count = job->slots;
    m.attrs = job->attrs;
    m.attr_count = attr_count;
    nz_stream_drained(job->stream, true);
    reporting = true;
    checks->on_mismatch(&m, checks->on_mismatch_arg);
    reporting = false;
}
