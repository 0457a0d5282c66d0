/* Attributes as program text spells them. */
#ifndef NZ_OPS_DESCRIBE_H
#define NZ_OPS_DESCRIBE_H

#include <nzrt/ops.h>
#include <stdio.h>

void nz_print_real(FILE *out, double value);

/* One number of an attribute that holds numbers. */
void nz_print_attr_element(FILE *out, const nz_attr *attr, int element);
void nz_print_attr(FILE *out, const nz_attr *attr);

#endif
