/* Ops along an axis. */
#ifndef NZ_OPS_REDUCTIONS_LIST_H
#define NZ_OPS_REDUCTIONS_LIST_H

#define NZ_REDUCTIONS_OPS(X)

#endif
