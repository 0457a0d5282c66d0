/* Reporting mismatches, and nz selftest. */
#include "cli/cli.h"

#include <stdlib.h>

/* Only the first is saved: repeated runs would fill the disk with copies. */
void report_mismatch(const nz_mismatch *mismatch, void *arg)
{
    mismatch_log *log = arg;
    notify("mismatch: %s", mismatch->summary);
    if (!log->directory)
        return;
    hold_interrupts();
    nz_status status = nz_mismatch_save(log->ctx, mismatch, log->directory);
    resume_interrupts();
    if (status == NZ_OK)
        notify("saved it as %s/mismatch.nz", log->directory);
    else
        notify("cannot save it: %s", nz_last_error());
    log->directory = NULL;
}

/* `arg` maps each instruction set to [kernels that passed, kernels]. */
static void count_kernel(const nz_selftest_step *step, void *arg)
{
    int passed = 0, kernels = 0;
    json_unpack(json_object_get(arg, step->isa), "[ii]", &passed, &kernels);
    put(arg, step->isa, json_pack("[ii]", passed + !step->failure, kernels + 1));
    if (step->failure)
        notify("%s(%s) in %s on %s: %s", step->op, step->layouts, nz_dtype_name(step->dtype),
               step->isa, step->failure);
    set_progress(NULL, step->done, step->total);
}

int selftest_command(nz_context *ctx, const arguments *args)
{
    json_t *tallies = json_object(), *tally;
    const char *isa;
    nz_selftest_options options = {args->operands.items[0], count_kernel, tallies};
    begin_progress("testing", "");
    nz_status status = nz_selftest(ctx, &options);
    end_progress();
    if (status != NZ_MISMATCH)
        check(status);
    json_object_foreach (tallies, isa, tally)
        printf("%s: %lld of %lld kernels agree with their references\n", isa,
               json_integer_value(json_array_get(tally, 0)),
               json_integer_value(json_array_get(tally, 1)));
    json_decref(tallies);
    if (status == NZ_OK)
        return EXIT_SUCCESS;
    notify("%s", nz_last_error());
    return EXIT_MISMATCH;
}
