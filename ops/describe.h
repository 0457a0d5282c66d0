/* Ops and attributes as program text and messages spell them. */
#ifndef NZ_OPS_DESCRIBE_H
#define NZ_OPS_DESCRIBE_H

#include "ops/op.h"

#include <nzrt/describe.h>
#include <stdio.h>

void nz_print_real(FILE *out, double value);

/* One number of an attribute that holds numbers. */
void nz_print_attr_element(FILE *out, const nz_attr *attr, int element);
void nz_print_attr(FILE *out, const nz_attr *attr);

typedef struct nz_phrase {
    char text[192];
} nz_phrase;

/* As "(sparse, dense)", and as "float32, float64". */
nz_phrase nz_variant_text(const nz_op *op, const nz_variant *variant);
nz_phrase nz_dtypes_text(unsigned dtypes);

/* The search, with every op of the table offered. */
nz_suggestion nz_suggest_op(const char *typed);

#endif
