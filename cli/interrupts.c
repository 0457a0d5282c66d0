/* Ctrl-C stops nz at once, except while it writes. It then stops when the files are whole and in
 * place, so no temporary file is left. */
#include "cli/cli.h"

#include <signal.h>
#include <stdatomic.h>

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
enum { SIGNALS = sizeof signals / sizeof *signals };

static struct sigaction before[SIGNALS];
static atomic_int arrived;

static void note_signal(int number)
{
    arrived = number;
}

void hold_interrupts(void)
{
    struct sigaction noting = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    for (int i = 0; i < SIGNALS; i++)
        sigaction(signals[i], &noting, &before[i]);
}

void resume_interrupts(void)
{
    for (int i = 0; i < SIGNALS; i++)
        sigaction(signals[i], &before[i], NULL);
    if (arrived)
        raise(arrived);
}
