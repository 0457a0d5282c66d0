/* The one comparison of two tensors, and the report of its failure. */
#ifndef NZ_OPS_CHECKS_COMPARE_H
#define NZ_OPS_CHECKS_COMPARE_H

#include "ops/reference/plain.h"

#include <nzrt/checks.h>

typedef struct nz_criteria {
    bool strict;     /* the layouts, the index dtypes and the order of the entries must agree too */
    bool equal_nan;  /* NaN matches NaN */
    uint8_t *agrees; /* if set, gets a flag for each stored value of `got` */
} nz_criteria;

typedef struct nz_difference {
    nz_mismatch mismatch; /* what the tensors alone tell; its count is 0 if they agree */
    char text[1280];
} nz_difference;

/* Entries are matched by their coordinates, and values within the bounds of `wanted`. Once the job
 * has failed, nothing differs. */
nz_difference nz_compare(nz_job *job, const nz_plain *got, const nz_plain *wanted,
                         nz_criteria criteria);

/* report.c. Counts a comparison. If it failed, this tells the context's callback, or else fails the
 * job with a message that lacks the op. `subject` may be NULL. The job gives the variable, the
 * inputs and `attr_count` attributes. */
void nz_report(nz_job *job, const char *op, int attr_count, const char *subject,
               const nz_difference *difference);

/* Whether this thread is in that callback. */
bool nz_is_reporting(void);

#endif
