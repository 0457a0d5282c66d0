#include "ops/elementwise/map.h"

#include <string.h>

static void launch(nz_job *job, nz_map_args *args)
{
    args->out_dtype = nz_function_result(args->function, args->dtype);
    nz_job_launch(job, job->stream->device->kernels->map, args, sizeof *args);
}

void nz_map_unary(nz_job *job, nz_function function, nz_dtype dtype, void *out, const void *in,
                  int64_t count, nz_parameters parameters)
{
    launch(job, &(nz_map_args){function, parameters, .dtype = dtype, .out = out, .rank = 1,
                               .shape = {count}, .operands = {{in, {1}}}});
}

void nz_map_walk(nz_job *job, nz_function function, nz_dtype dtype, void *out, const void *left,
                 const void *right, nz_walk walk)
{
    nz_map_args args = {function, .dtype = dtype, .out = out, .rank = walk.rank,
                        .operands = {{left}, {right}}};
    memcpy(args.shape, walk.shape, sizeof walk.shape);
    for (int i = 0; i < 2; i++)
        memcpy(args.operands[i].strides, walk.strides[i], sizeof walk.strides[i]);
    launch(job, &args);
}

nz_map_operand nz_picked_operand(nz_picked picked, int64_t width)
{
    return (nz_map_operand){
        picked.values, {picked.one_per_row ? 1 : width, !picked.one_per_row}, picked.at};
}

void nz_map_rows(nz_job *job, nz_function function, nz_dtype dtype, void *out, nz_picked left,
                 nz_picked right, int64_t rows, int64_t width)
{
    launch(job, &(nz_map_args){
                    function, .dtype = dtype, .out = out, .rank = 2, .shape = {rows, width},
                    .operands = {nz_picked_operand(left, width), nz_picked_operand(right, width)}});
}
