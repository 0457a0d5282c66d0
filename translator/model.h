/* A .pdmodel file as Paddle wrote it, and its .pdiparams. */
#ifndef NZ_TRANSLATOR_MODEL_H
#define NZ_TRANSLATOR_MODEL_H

#include "graph/graph.h"
#include "graph/names.h"
#include "graph/weights.h"

#include <paddle.pb-c.h>

typedef Nzpd__Op nz_paddle_op;

typedef struct nz_model {
    Nzpd__Program *program;
    const Nzpd__Block *main;
    nz_names variables; /* into those of the main block */
} nz_model;

/* Close it whatever the status. */
nz_status nz_model_open(nz_bytes file, nz_model *out);
void nz_model_close(nz_model *model);

/* NZ_ANY_DTYPE for a code that nzrt has no dtype for. */
nz_dtype nz_dtype_of_code(int64_t code);

/* What the model declares of a tensor variable. The layout is only right for inputs and weights:
 * Paddle declares every sparse result as COO. */
nz_status nz_model_declaration(const nz_model *model, const char *variable, nz_port *out);

/* NULL if the slot is not there or is empty. */
const Nzpd__Slot *nz_find_slot(Nzpd__Slot *const *slots, size_t count, const char *name);

/* Gives an attribute in our form. `out->name` is NULL if the op has none of that name. */
nz_status nz_paddle_attr(const nz_paddle_op *op, const char *name, nz_attr *out);

/* params.c: adds each weight to the graph, and its value to `values` under its name. */
nz_status nz_read_params(nz_context *ctx, const nz_model *model, nz_weights *weights,
                         nz_graph *graph, nz_names *values);

#endif
