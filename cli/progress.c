/* The progress bar. A thread draws it, so it also moves during a call that reports nothing. */
#include "cli/cli.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { QUIET_MS = 400, FRAME_MS = 100, CELLS = 24, SLIDER_CELLS = 4, WIDEST_LABEL = 36 };

static struct {
    pthread_mutex_t lock; /* held to write to the terminal */
    pthread_cond_t ended;
    pthread_t thread;
    bool running;
    int columns_drawn;
    char label[WIDEST_LABEL + 1];
    double start_ms;
    _Atomic double fraction; /* negative until it is known */
} bar = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/* Without a fraction, a slider goes round. A line that wrapped could not be drawn over. */
static void draw(double elapsed_ms)
{
    char cells[CELLS + 1] = "", percent[16] = "", line[128];
    double fraction = bar.fraction;
    int slider = (int)((int64_t)(elapsed_ms / FRAME_MS) % CELLS);
    for (int i = 0; i < CELLS; i++) {
        bool lit =
            fraction < 0 ? (i + CELLS - slider) % CELLS < SLIDER_CELLS : i + 0.5 < fraction * CELLS;
        cells[i] = lit ? '#' : '.';
    }
    if (fraction >= 0)
        snprintf(percent, sizeof percent, " %3d%%", (int)(100 * fraction));
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    size_t room = window.ws_col > 0 && window.ws_col < sizeof line ? window.ws_col : sizeof line;
    snprintf(line, room, "%s [%s]%s %.0f s", bar.label, cells, percent, elapsed_ms / 1e3);
    bar.columns_drawn = fprintf(stderr, "\r%-*s", bar.columns_drawn, line) - 1;
}

static void *keep_drawing(void *unused)
{
    pthread_mutex_lock(&bar.lock);
    while (bar.running) {
        double now = now_ms();
        if (now - bar.start_ms >= QUIET_MS)
            draw(now - bar.start_ms);
        int64_t next_ms = (int64_t)now + FRAME_MS;
        struct timespec next = {next_ms / 1000, next_ms % 1000 * 1000000};
        pthread_cond_clockwait(&bar.ended, &bar.lock, CLOCK_MONOTONIC, &next);
    }
    pthread_mutex_unlock(&bar.lock);
    return unused;
}

/* The label keeps to ASCII, so that its bytes are its columns. */
void begin_progress(const char *verb, const char *name)
{
    if (!isatty(STDERR_FILENO))
        return;
    snprintf(bar.label, sizeof bar.label, "%s%s%s", verb, *name ? " " : "", basename(name));
    for (char *c = bar.label; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    bar.start_ms = now_ms();
    bar.fraction = -1;
    pthread_mutex_lock(&bar.lock);
    bar.running = pthread_create(&bar.thread, NULL, keep_drawing, NULL) == 0;
    pthread_mutex_unlock(&bar.lock);
}

void set_progress(void *unused, int64_t done, int64_t total)
{
    (void)unused;
    atomic_store_explicit(&bar.fraction, total > 0 ? (double)done / (double)total : -1,
                          memory_order_relaxed);
}

void hide_progress(void)
{
    pthread_mutex_lock(&bar.lock);
    if (bar.columns_drawn > 0)
        fprintf(stderr, "\r%*s\r", bar.columns_drawn, "");
    bar.columns_drawn = 0;
}

void unhide_progress(void)
{
    pthread_mutex_unlock(&bar.lock);
}

void end_progress(void)
{
    if (!bar.running)
        return;
    hide_progress();
    bar.running = false;
    pthread_cond_signal(&bar.ended);
    unhide_progress();
    pthread_join(bar.thread, NULL);
}
