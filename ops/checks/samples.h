/* The sample calls that nz_selftest makes, and the seeded inputs for them. */
#ifndef NZ_OPS_CHECKS_SAMPLES_H
#define NZ_OPS_CHECKS_SAMPLES_H

#include "ops/reference/plain.h"

/* `inputs` has a word for each: "-" if it is absent, and otherwise a character for each axis. That
 * is a digit, or a letter of the sizes in draw.c. In a COO tensor, axes after a '|' are dense.
 * Values are seeded, and half of the places hold an entry, unless the word ends in:
 *
 *   +    positive values
 *   <n   indices below size n
 *   *k   0, k, 2k and so on
 *   !    a diagonal that outweighs the rest
 *
 * `attrs` is as in "axis=0 shape=m,n". */
typedef struct nz_sample_call {
    const char *ops; /* names, each between spaces */
    const char *inputs, *attrs;
    const char *layouts; /* those that it suits, as a variant has them. NULL: all that resolve */
} nz_sample_call;

extern const nz_sample_call nz_sample_calls[]; /* ends with zeros */

/* One kernel, and how its inputs are drawn. */
typedef struct nz_draw {
    const nz_op *op;
    nz_layout layouts[NZ_MAX_INPUTS];
    nz_dtype dtype;
    bool large;
    uint64_t seed;
} nz_draw;

/* A sample, read for one kernel. Attributes point into it. */
typedef struct nz_drawn_call {
    nz_call call;
    int slots;
    const char *words[NZ_MAX_INPUTS];
    nz_type types[NZ_MAX_INPUTS + 1];
    nz_attr attrs[NZ_MAX_ATTRS];
    char text[192];
} nz_drawn_call;

/* False if the sample does not suit the kernel. */
bool nz_draw_call(const nz_device *device, nz_draw *draw, const nz_sample_call *sample,
                  nz_drawn_call *out);

const nz_plain *const *nz_draw_inputs(nz_job *job, nz_draw *draw, const nz_drawn_call *call);

#endif
