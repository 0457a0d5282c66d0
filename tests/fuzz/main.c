/* libFuzzer's entry points. scripts/fuzz runs this as fuzz_TARGET, with absolute paths, and with
 * the corpus folder in NZ_FUZZ_CORPUS, which gets the seeds. Times are of the processor, so that a
 * busy machine neither shortens a run nor makes an input seem to hang. */
#include "tests/fuzz/targets.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

enum { HANG_SECONDS = 10 };

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const fuzz_target *chosen;
static long seconds;

/* The tests have time to cut only the first few. */
static void save_and_cut(const fuzz_target *target, file_contents seed)
{
    static int count;
    const char *corpus = getenv("NZ_FUZZ_CORPUS");
    if (!corpus)
        return;
    write_file(formatted("%s/%s-%d", corpus, target->name, count++), seed.data, seed.size);
    while (seed.size-- > 0)
        target->run(target, seed);
}

/* libFuzzer takes an abort for a finding, and saves the input. */
static void end_hang(int signal)
{
    (void)signal;
    abort();
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *name = strrchr(**argv, '_'), *limit = getenv("NZ_FUZZ_SECONDS");
    (void)argc;
    for (int i = 0; name && i < fuzz_target_count; i++)
        if (strcmp(name + 1, fuzz_targets[i].name) == 0)
            chosen = &fuzz_targets[i];
    if (!chosen) {
        for (int i = 0; i < fuzz_target_count; i++)
            puts(fuzz_targets[i].name);
        exit(0);
    }
    seconds = limit ? strtol(limit, NULL, 10) : 0;
    require(enter_scratch(NULL) == 0, "there is a folder to work in");
    use_fuzzing_context();
    chosen->seed(chosen, save_and_cut);
    release_kept();
    signal(SIGVTALRM, end_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = HANG_SECONDS}, NULL);
    chosen->run(chosen, (file_contents){(char *)data, size});
    require(nz_context_get_info(ctx).live_bytes == 0, "no tensor memory is left in use");
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    if (seconds > 0 && clock() / CLOCKS_PER_SEC >= seconds) {
        fprintf(stderr, "stat::processor_seconds: %ld\n", (long)(clock() / CLOCKS_PER_SEC));
        seconds = 0;
        raise(SIGUSR1); /* asks libFuzzer to finish */
    }
    return 0;
}
