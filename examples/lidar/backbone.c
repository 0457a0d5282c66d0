/* Runs a Paddle LiDAR backbone on a street scene, and draws the result from above.
 * Usage: backbone MODEL.pdmodel PICTURE.png */
#include "picture.h"
#include "street.h"

#include <nzrt/nzrt.h>
#include <stdio.h>
#include <stdlib.h>

static void check(nz_status status)
{
    if (status != NZ_OK) {
        fprintf(stderr, "backbone: %s\n", nz_last_error());
        exit(1);
    }
}

static void print_step(const nz_step *step, void *total)
{
    const int64_t *shape = nz_tensor_shape(step->result);
    *(double *)total += step->milliseconds;
    printf("%-18s %7.2f ms", step->op, step->milliseconds);
    if (nz_tensor_layout(step->result) == NZ_COO)
        printf(" %7ld sites of %ld x %ld x %ld, %ld channels", (long)nz_tensor_nnz(step->result),
               (long)shape[1], (long)shape[2], (long)shape[3], (long)shape[4]);
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: backbone MODEL.pdmodel PICTURE.png\n", stderr);
        return 2;
    }
    nz_context *ctx;
    nz_program *net;
    check(nz_context_create(NULL, &ctx));
    check(nz_program_load(ctx, argv[1], NULL, &net));

    static float scan[STREET_MAX_POINTS][4];
    int64_t count = scan_street(scan);
    nz_voxel_options kitti = {{0.05, 0.05, 0.1}, {0, -40, -3, 70.4, 40, 1}, {41, 1600, 1408}};
    nz_tensor *points, *voxels, *indices, *inputs[2], *map;
    check(nz_dense_wrap(ctx, NZ_FLOAT32, 2, (int64_t[]){count, 4}, scan, NULL, &points));
    check(nz_voxelize(ctx, points, &kitti, &voxels));
    check(nz_values(ctx, voxels, &inputs[0]));
    check(nz_indices(ctx, voxels, &indices));
    check(nz_transpose(ctx, indices, NULL, &inputs[1]));

    /* The first frame also pays for threads and fresh memory, so the second is the one timed. */
    double total = 0;
    check(nz_program_run(net, inputs, 2, &map, 1));
    nz_tensor_release(map);
    check(nz_program_observe(net, inputs, 2, &map, 1, print_step, &total));
    nz_context_info info = nz_context_get_info(ctx);
    printf("%ld points in %.2f ms, on %d threads with %s\n", (long)count, total, info.threads,
           info.isa);
    bool drawn = draw_from_above(argv[2], voxels, map);

    nz_tensor *all[] = {points, voxels, indices, inputs[0], inputs[1], map};
    for (size_t i = 0; i < sizeof all / sizeof(nz_tensor *); i++)
        nz_tensor_release(all[i]);
    nz_program_release(net);
    nz_context_release(ctx);
    return drawn ? 0 : 1;
}
