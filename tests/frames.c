#include "tests/frames.h"

frame draw_frame(int64_t sites)
{
    nz_tensor *x = random_sparse((storage){NZ_COO, NZ_INT32, true}, NZ_FLOAT32, sites, 1,
                                 SHAPE(1, 20, 40, 1 + sites / 100, 4));
    return (frame){{RESULT(nz_values, x), RESULT(nz_transpose, RESULT(nz_indices, x), NULL)}};
}

nz_program *load_backbone(void)
{
    nz_program *program;
    assert_ok(nz_program_load(ctx, BACKBONE_PATH, NULL, &program));
    return program;
}
