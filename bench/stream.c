/* The least that a fused kernel must do: read each input once and write the output once, on every
 * core. fusion.py compiles this for the machine that it runs on. */
#include <stdint.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { MAX_ARRAYS = 128 };

typedef long long line __attribute__((vector_size(64)));

/* Arrays start on a cache line, and sizes count those. */
typedef struct array {
    line *data;
    int64_t lines;
} array;

static void store(line *to, const line *value, int past_cache)
{
#ifdef __AVX2__
    if (past_cache) {
        _mm256_stream_si256((__m256i *)to, ((const __m256i *)value)[0]);
        _mm256_stream_si256((__m256i *)to + 1, ((const __m256i *)value)[1]);
        return;
    }
#endif
    (void)past_cache;
    *to = *value;
}

/* The last array is the output. Each step takes `width` lines of the longest array, and as large a
 * share of the others. */
long long stream(const array *arrays, int count, int width, int past_cache);
long long stream(const array *arrays, int count, int width, int past_cache)
{
    int64_t steps = 1;
    long long seen = 0;
    for (int a = 0; a < count; a++)
        steps = arrays[a].lines / width > steps ? arrays[a].lines / width : steps;
    int64_t share[MAX_ARRAYS];
    for (int a = 0; a < count; a++)
        share[a] = (arrays[a].lines << 24) / steps + 1;
#pragma omp parallel reduction(^ : seen) if (steps * width > 1024)
    {
        line all = {0};
#pragma omp for schedule(static) nowait
        for (int64_t step = 0; step < steps; step++)
            for (int a = 0; a < count; a++) {
                line *at = arrays[a].data + (step * share[a] >> 24);
                line *end = arrays[a].data + ((step + 1) * share[a] >> 24);
                for (; at < end && a < count - 1; at++)
                    all ^= *at;
                for (; at < end; at++)
                    store(at, &all, past_cache);
            }
        for (int i = 0; i < 8; i++)
            seen ^= all[i];
    }
    return seen;
}
