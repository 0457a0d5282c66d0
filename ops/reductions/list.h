/* Ops along an axis. */
#ifndef NZ_OPS_REDUCTIONS_LIST_H
#define NZ_OPS_REDUCTIONS_LIST_H

/* clang-format off */
#define NZ_REDUCTIONS_OPS(X) \
    X(sum) \
    X(mean) \
    X(max) \
    X(min) \
    X(argmax) \
    X(topk) \
    X(softmax) \
    X(log_softmax)
/* clang-format on */

#endif
