/* Each thread starts on its own share of the pieces, so repeated calls find their data in the same
 * core's cache. When that is done it takes what the others have left. */
#include "core/parallel.h"

#include "core/sizes.h"

#include <nzrt/context.h>
#include <omp.h>

enum {
    PIECES_PER_THREAD = 32,
    PIECES_WORTH_STEALING = 4,
    /* Moving this much takes about as long as handing work to another thread. */
    GRAIN_BYTES = 64 << 10
};

typedef struct share {
    _Alignas(NZ_ALIGNMENT) atomic_long next;
    long end;
} share;

/* OpenMP's workers do not survive a fork, and waiting for them would hang. */
static bool forked;

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

int nz_available_cores(void)
{
    return omp_get_num_procs();
}

int64_t nz_grain_of_bytes(int64_t bytes)
{
    return nz_max(GRAIN_BYTES / nz_max(bytes, 1), 1);
}

nz_range nz_part_of(int64_t count, int64_t parts, int64_t index)
{
    int64_t size = count / parts, longer = count % parts;
    int64_t begin = index * size + nz_min(index, longer);
    return (nz_range){begin, begin + size + (index < longer)};
}

static void run_evenly(int threads, int64_t count, int64_t parts, nz_range_body body,
                       const void *args)
{
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (int64_t part = 0; part < parts; part++)
        body(args, nz_part_of(count, parts, part));
}

static void run_stealing(int threads, int64_t count, int64_t pieces, nz_range_body body,
                         const void *args)
{
    share shares[NZ_MAX_THREADS];
    for (int i = 0; i < threads; i++) {
        nz_range own = nz_part_of(pieces, threads, i);
        atomic_init(&shares[i].next, own.begin);
        shares[i].end = own.end;
    }
#pragma omp parallel num_threads(threads)
    for (int i = 0; i < threads; i++) {
        share *from = &shares[(omp_get_thread_num() + i) % threads];
        long piece;
        while ((piece = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed)) <
               from->end)
            body(args, nz_part_of(count, pieces, piece));
    }
}

void nz_parallel_for(const nz_stream *stream, int64_t count, int64_t grain, nz_range_body body,
                     const void *args)
{
    int threads = stream->threads;
    int64_t pieces = nz_min(count / grain, (int64_t)threads * PIECES_PER_THREAD);
    if (count == 0)
        return;
    /* The team keeps one size however few the pieces: resizing it stops and starts threads. */
    if (pieces < 2 || threads == 1 || forked || omp_in_parallel())
        body(args, (nz_range){0, count});
    else if (pieces < (int64_t)threads * PIECES_WORTH_STEALING)
        run_evenly(threads, count, nz_min(pieces, threads), body, args);
    else
        run_stealing(threads, count, pieces, body, args);
}
