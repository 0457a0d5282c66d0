/* Ops that check results. */
#ifndef NZ_OPS_CHECKS_LIST_H
#define NZ_OPS_CHECKS_LIST_H

#define NZ_CHECKS_OPS(X) X(accuracy_check)

#endif
