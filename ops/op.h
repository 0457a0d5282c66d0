/* An op's descriptor. Eager calls, programs, the translator and the op reference all work from it.
 * A new op is a file with one of these, and a line in NZ_OPS. */
#ifndef NZ_OPS_OP_H
#define NZ_OPS_OP_H

#include "core/tensor.h"
#include "gc/collector.h"

#include <nzrt/ops.h>

#define NZ_OPS(X)                                                                                  \
    X(add)                                                                                         \
    X(batch_norm)                                                                                  \
    X(cast)                                                                                        \
    X(coalesce)                                                                                    \
    X(concat)                                                                                      \
    X(conv3d)                                                                                      \
    X(indices)                                                                                     \
    X(matmul)                                                                                      \
    X(relu)                                                                                        \
    X(reshape)                                                                                     \
    X(scale)                                                                                       \
    X(size)                                                                                        \
    X(sparse_coo_tensor)                                                                           \
    X(sparse_csr_tensor)                                                                           \
    X(to_dense)                                                                                    \
    X(to_sparse_coo)                                                                               \
    X(to_sparse_csr)                                                                               \
    X(transpose)                                                                                   \
    X(values)                                                                                      \
    X(voxelize)

enum { NZ_MAX_INPUTS = 8, NZ_MAX_ATTRS = 8, NZ_MAX_VARIANTS = 6, NZ_MAX_RESULTS = 4 };

/* What is known of a tensor before a run. Sizes are not. */
typedef struct nz_type {
    nz_layout layout; /* NZ_ANY_LAYOUT for an optional input that is absent */
    nz_dtype dtype, index_dtype;
    int rank, sparse_rank;
    int pattern; /* sparse values with one number share a pattern; 0 asks for a new number */
} nz_type;

typedef struct nz_input_spec {
    const char *name;
    bool optional;
    bool list;    /* takes all the remaining tensors, so it is the last input */
    bool indices; /* int32 or int64. All other inputs must share one dtype */
} nz_input_spec;

typedef struct nz_attr_spec {
    nz_attr value; /* name, kind and default */
    bool required;
    bool fixed; /* decides the result's type, so it cannot be computed in a run */
} nz_attr_spec;

typedef struct nz_job nz_job;

/* Checks sizes, plans, allocates and launches. Returns the first result, which the job holds, or
 * NULL once the job has failed. */
typedef const nz_tensor *(*nz_driver)(nz_job *job);

/* One kernel of an op, in Paddle's sense: what runs for one choice of layouts. */
typedef struct nz_variant {
    const char *layouts; /* a letter for each input: D for dense, C for COO, R for CSR */
    nz_layout result;
    nz_driver run;
} nz_variant;

typedef struct nz_op {
    const char *name;
    const char *summary;
    nz_input_spec inputs[NZ_MAX_INPUTS];
    nz_attr_spec attrs[NZ_MAX_ATTRS];
    int extra_results; /* after the first */
    unsigned dtypes;
    nz_variant variants[NZ_MAX_VARIANTS]; /* the first match wins */

    /* Checks ranks and fixed attributes, and corrects `out`. That starts as the type of the first
     * input that is not indices, in the variant's layout. May be NULL. */
    nz_status (*infer)(const nz_type *in, const nz_attr *attrs, nz_type *out);
} nz_op;

#define NZ_DECLARE_OP(name) extern const nz_op nz_op_##name;
NZ_OPS(NZ_DECLARE_OP)

/* table.c */

extern const nz_op *const nz_ops[]; /* ends with NULL */

const nz_op *nz_op_find(const char *name); /* or NULL */
int nz_op_input_count(const nz_op *op);
int nz_op_attr_count(const nz_op *op);
int nz_op_attr_index(const nz_op *op, const char *name); /* or -1 */

/* The input that the tensor at `position` belongs to. */
const nz_input_spec *nz_op_input(const nz_op *op, int position);

/* Refuses too few tensors or too many. `slots` then counts them with the absent ones at the end. */
nz_status nz_op_count_slots(const nz_op *op, int given, int *slots);

nz_layout nz_variant_layout(const nz_variant *variant, int position);

/* attrs.c */

/* Fills `bound` in the descriptor's order, with each attribute in the descriptor's kind. */
nz_status nz_bind_attrs(const nz_op *op, const nz_attr *given, int count,
                        nz_attr bound[NZ_MAX_ATTRS]);

bool nz_attr_is_default(const nz_attr_spec *spec, const nz_attr *attr);

/* `count` may be out of range, for nz_bind_attrs to refuse. */
nz_attr nz_ints_attr(const char *name, int count, const int64_t *values);

/* dispatch.c */

/* An op whose variant has been chosen. */
typedef struct nz_call {
    const nz_op *op;
    const nz_variant *variant;
    nz_type results[NZ_MAX_RESULTS];
} nz_call;

nz_type nz_type_of(const nz_tensor *x);

/* The one path by which any op, sparse or dense, eager or in a program, finds its kernel. */
nz_status nz_resolve(const nz_op *op, const nz_type *in, int slots, const nz_attr *attrs,
                     nz_call *out);

/* Runs a call on tensors of the types that it was resolved for. It may overwrite `in`. */
nz_status nz_execute(nz_context *ctx, nz_collector *collector, const nz_call *call,
                     const nz_tensor **in, int slots, const nz_attr *attrs, nz_tensor **results);

/* Binds, resolves and executes. */
nz_status nz_call_eagerly(nz_context *ctx, const nz_op *op, const nz_tensor *const *in, int count,
                          const nz_attr *attrs, int attr_count, nz_tensor **results);

/* A new reference to x in `layout`, and row-major if that is dense. */
nz_status nz_to_layout(nz_context *ctx, const nz_tensor *x, nz_layout layout, nz_tensor **out);

#endif
