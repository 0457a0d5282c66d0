/* Latency, throughput and memory of a LiDAR backbone, with each collector.
 * Usage: frames MODEL.pdmodel KITTI_SCAN.bin latency | pipeline | soak [COLLECTOR] | chain */
#include <nzrt/nzrt.h>

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    WARM_FRAME = 200,
    SOAK_FRAMES = 2000,
    ROUNDS = 10,
    FRAMES_PER_ROUND = 30,
    IN_FLIGHT = 4,
    PIPED_FRAMES = 60
};
static const double MB = 1e6;

static const struct setting {
    const char *name;
    nz_context_options options;
} settings[] = {{"immediate", {.gc = NZ_GC_IMMEDIATE}},
                {"event", {.gc = NZ_GC_EVENT}},
                {"no-event", {.gc = NZ_GC_NO_EVENT}},
                {"event, 2 streams", {.gc = NZ_GC_EVENT, .streams = 2}},
                {"off", {.gc = NZ_GC_OFF}}};
enum { SETTINGS = sizeof settings / sizeof *settings };

static const char *model_path;
static nz_context *outside; /* holds the inputs, so that they are in no figure */
static nz_tensor *scan;

static void check(nz_status status)
{
    if (status != NZ_OK) {
        fprintf(stderr, "frames: %s\n", nz_last_error());
        exit(1);
    }
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static double resident_mb(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || !fgets(text, sizeof text, file))
        exit(1);
    fclose(file);
    return strtod(strchr(text, ' '), NULL) * (double)sysconf(_SC_PAGESIZE) / MB;
}

typedef struct frame {
    nz_tensor *inputs[2];
} frame;

/* The voxels of the first `share` of the scan. */
static frame make_frame(nz_context *ctx, double share)
{
    nz_voxel_options kitti = {{0.05, 0.05, 0.1}, {0, -40, -3, 70.4, 40, 1}, {41, 1600, 1408}};
    int64_t shape[] = {(int64_t)(share * (double)nz_tensor_shape(scan)[0]), 4};
    nz_tensor *points, *voxels, *indices;
    frame f;
    check(nz_dense_wrap(ctx, NZ_FLOAT32, 2, shape, nz_tensor_data(scan), NULL, &points));
    check(nz_voxelize(ctx, points, &kitti, &voxels));
    check(nz_values(ctx, voxels, &f.inputs[0]));
    check(nz_indices(ctx, voxels, &indices));
    check(nz_transpose(ctx, indices, NULL, &f.inputs[1]));
    nz_tensor_release(points);
    nz_tensor_release(voxels);
    nz_tensor_release(indices);
    return f;
}

static void release_frame(frame f)
{
    nz_tensor_release(f.inputs[0]);
    nz_tensor_release(f.inputs[1]);
}

typedef struct runner {
    nz_context *ctx;
    nz_program *net;
} runner;

static runner open_runner(nz_context_options options)
{
    runner r;
    check(nz_context_create(&options, &r.ctx));
    check(nz_program_load(r.ctx, model_path, NULL, &r.net));
    return r;
}

static void close_runner(runner r)
{
    nz_program_release(r.net);
    nz_context_release(r.ctx);
}

static double run_ms(runner r, frame f, nz_observer observer, void *arg)
{
    nz_tensor *map;
    double start = now_ms();
    check(nz_program_observe(r.net, f.inputs, 2, &map, 1, observer, arg));
    nz_tensor_release(map);
    return now_ms() - start;
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double percentile(double *times, int count, int percent)
{
    qsort(times, count, sizeof *times, compare);
    return times[(count - 1) * percent / 100];
}

typedef struct neighbours {
    const void *last_data;
    int64_t last_bytes, most;
} neighbours;

static void note_result(const nz_step *step, void *arg)
{
    neighbours *n = arg;
    const nz_tensor *x = step->result;
    int64_t nnz = nz_tensor_nnz(x), width = 1;
    for (int axis = nz_tensor_sparse_rank(x); axis > 0 && axis < nz_tensor_rank(x); axis++)
        width *= nz_tensor_shape(x)[axis];
    int64_t bytes = nnz * width * nz_dtype_size(nz_tensor_dtype(x));
    if (nz_tensor_data(x) != n->last_data && bytes + n->last_bytes > n->most)
        n->most = bytes + n->last_bytes;
    n->last_data = nz_tensor_data(x);
    n->last_bytes = bytes;
}

/* Less than any schedule needs: the weights, as they are kept between frames, and the largest
 * values of one step and the step that feeds it. It leaves out patterns, maps and residuals. */
static double needed_mb(frame f)
{
    runner r = open_runner((nz_context_options){.gc = NZ_GC_OFF});
    neighbours n = {0};
    run_ms(r, f, note_result, &n);
    int64_t weights = nz_context_get_info(r.ctx).live_bytes;
    close_runner(r);
    return (double)(weights + n.most) / MB;
}

/* A round of one setting, with only its own threads alive: OpenMP stops spinning between loops once
 * it has more threads than cores. So each round ends by stopping the main thread's team. */
static void time_round(const struct setting *s, double *times, nz_context_info *info)
{
    runner r = open_runner(s->options);
    frame f = make_frame(outside, 1);
    run_ms(r, f, NULL, NULL);
    run_ms(r, f, NULL, NULL);
    int64_t before = nz_context_get_info(r.ctx).allocations;
    for (int i = 0; i < FRAMES_PER_ROUND; i++)
        times[i] = run_ms(r, f, NULL, NULL);
    *info = nz_context_get_info(r.ctx);
    info->allocations -= before;
    release_frame(f);
    close_runner(r);
    omp_pause_resource_all(omp_pause_soft);
}

static void latency(void)
{
    static double times[SETTINGS][ROUNDS * FRAMES_PER_ROUND];
    nz_context_info infos[SETTINGS];
    for (int round = 0; round < ROUNDS; round++)
        for (int s = 0; s < SETTINGS; s++)
            time_round(&settings[s], &times[s][(size_t)round * FRAMES_PER_ROUND], &infos[s]);
    frame f = make_frame(outside, 1);
    double needed = needed_mb(f),
           base = percentile(times[SETTINGS - 1], ROUNDS * FRAMES_PER_ROUND, 50);
    release_frame(f);
    printf("Values and plans need at least %.1f MB.\n%-18s %9s %8s %9s %8s %9s %10s\n", needed,
           "collector", "median ms", "99th ms", "vs off", "peak MB", "of needed", "new blocks");
    for (int s = 0; s < SETTINGS; s++) {
        double median = percentile(times[s], ROUNDS * FRAMES_PER_ROUND, 50),
               peak = (double)infos[s].peak_bytes / MB;
        printf("%-18s %9.2f %8.2f %+8.1f%% %8.1f %9.2f %10ld\n", settings[s].name, median,
               percentile(times[s], ROUNDS * FRAMES_PER_ROUND, 99), 100 * (median / base - 1), peak,
               peak / needed, (long)infos[s].allocations);
    }
}

static double piped_ms(runner r, frame f, int frames)
{
    nz_run *runs[IN_FLIGHT] = {NULL};
    double start = now_ms();
    for (int i = 0; i < frames + IN_FLIGHT; i++) {
        nz_run **run = &runs[i % IN_FLIGHT];
        nz_tensor *map = NULL;
        check(*run ? nz_run_wait(*run, &map, 1) : NZ_OK);
        nz_tensor_release(map);
        nz_run_release(*run);
        *run = NULL;
        check(i < frames ? nz_program_submit(r.net, f.inputs, 2, NULL, run) : NZ_OK);
    }
    return (now_ms() - start) / frames;
}

static void pipeline(void)
{
    frame f = make_frame(outside, 1);
    for (int threads = 0; threads < 2; threads++) {
        runner r = open_runner((nz_context_options){.threads = threads});
        piped_ms(r, f, IN_FLIGHT);
        printf("Submitted, %d thread(s) for each frame: %.2f ms a frame\n",
               nz_context_get_info(r.ctx).threads, piped_ms(r, f, PIPED_FRAMES));
        close_runner(r);
    }
    release_frame(f);
}

static void soak(const struct setting *s)
{
    static double times[SOAK_FRAMES];
    runner r = open_runner(s->options);
    double least = INFINITY, most = 0;
    int64_t blocks = 0;
    for (int i = 1; i <= SOAK_FRAMES; i++) {
        frame f = make_frame(r.ctx, 0.1 + 0.9 * drand48());
        times[i - 1] = run_ms(r, f, NULL, NULL);
        release_frame(f);
        double resident = resident_mb();
        blocks = i == WARM_FRAME ? nz_context_get_info(r.ctx).allocations : blocks;
        least = i >= WARM_FRAME && resident < least ? resident : least;
        most = i >= WARM_FRAME && resident > most ? resident : most;
    }
    nz_context_info info = nz_context_get_info(r.ctx);
    printf("%s, frames %d to %d of changing size: resident %.1f to %.1f MB (%.2f%%), peak %.1f MB, "
           "%ld new blocks; median %.2f ms, 99th %.2f ms\n",
           s->name, WARM_FRAME, SOAK_FRAMES, least, most, 100 * (most / least - 1),
           (double)info.peak_bytes / MB, (long)(info.allocations - blocks),
           percentile(times, SOAK_FRAMES, 50), percentile(times, SOAK_FRAMES, 99));
    close_runner(r);
}

static double chain_peak(nz_context_options options, nz_tensor *x)
{
    static char text[200 * 24];
    char *end = text;
    for (int i = 0; i < 200; i++)
        end = stpcpy(end, "x = scale(x, bias=1)\n");
    end = stpcpy(end, "x");
    runner r;
    nz_tensor *y;
    check(nz_context_create(&options, &r.ctx));
    check(nz_program_load_memory(r.ctx, NZ_PROGRAM_TEXT, text, end - text,
                                 &(nz_load_options){.no_fuse = true, .no_in_place = true}, &r.net));
    check(nz_program_run(r.net, &x, 1, &y, 1));
    double peak = (double)nz_context_get_info(r.ctx).peak_bytes;
    nz_tensor_release(y);
    close_runner(r);
    return 1 + peak / (40 * MB);
}

static void chain(void)
{
    nz_tensor *x[3];
    check(nz_full(outside, NZ_FLOAT32, 2, (int64_t[]){10000, 1000}, 1, &x[0]));
    check(nz_to_sparse_coo(outside, x[0], 0, &x[1]));
    check(nz_to_sparse_csr(outside, x[0], &x[2]));
    puts("Peak of 200 unfused ops on 40 MB of values, in such tensors, the input included (dense, "
         "COO, CSR):");
    for (int s = 0; s < SETTINGS; s++)
        printf("%-18s %6.2f %6.2f %6.2f\n", settings[s].name, chain_peak(settings[s].options, x[0]),
               chain_peak(settings[s].options, x[1]), chain_peak(settings[s].options, x[2]));
    for (int i = 0; i < 3; i++)
        nz_tensor_release(x[i]);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: frames MODEL KITTI_SCAN.bin latency | pipeline | soak [COLLECTOR] | chain\n",
              stderr);
        return 2;
    }
    model_path = argv[1];
    check(nz_context_create(&(nz_context_options){.threads = 1}, &outside));
    check(nz_tensor_read(outside, argv[2], &(nz_read_options){.columns = 4}, &scan));
    if (strcmp(argv[3], "latency") == 0)
        latency();
    if (strcmp(argv[3], "pipeline") == 0)
        pipeline();
    if (strcmp(argv[3], "chain") == 0)
        chain();
    for (int s = 0; s < SETTINGS && strcmp(argv[3], "soak") == 0; s++)
        if (strcmp(settings[s].name, argc > 4 ? argv[4] : "immediate") == 0)
            soak(&settings[s]);
    nz_tensor_release(scan);
    nz_context_release(outside);
    return 0;
}
