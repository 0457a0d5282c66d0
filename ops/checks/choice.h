/* Choosing ops by patterns, from options or from a config file. */
#ifndef NZ_OPS_CHECKS_CHOICE_H
#define NZ_OPS_CHECKS_CHOICE_H

#include "ops/op.h"

#define NZ_OP_PLACE(name) NZ_PLACE_OF_##name,
enum { NZ_OPS(NZ_OP_PLACE) NZ_OP_COUNT };

typedef struct nz_op_set {
    bool has[NZ_OP_COUNT]; /* in the order of nz_ops */
} nz_op_set;

typedef struct nz_choice {
    nz_op_set compare, fallback;
} nz_choice;

/* Adds the ops whose whole name one of the patterns matches. */
nz_status nz_choose_ops(const char *patterns, nz_op_set *set);

/* Adds the ops that a config file chooses. */
nz_status nz_read_check_config(const char *path, nz_choice *choice);

#endif
