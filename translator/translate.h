/* Paddle programs in, IR out. */
#ifndef NZ_TRANSLATOR_TRANSLATE_H
#define NZ_TRANSLATOR_TRANSLATE_H

#include "translator/model.h"

nz_status nz_translate_pdmodel(nz_context *ctx, nz_bytes file, nz_weights *weights,
                               nz_graph *graph);
nz_status nz_translate_json(nz_context *ctx, nz_bytes file, nz_weights *weights, nz_graph *graph);

typedef struct nz_op_count {
    const char *type;
    int count;
    bool supported;
} nz_op_count;

typedef NZ_ARRAY(nz_op_count) nz_op_counts;

/* Each op type of every block, in order of first use. The caller frees the items. */
nz_status nz_count_ops(const nz_model *model, nz_op_counts *out);

#endif
