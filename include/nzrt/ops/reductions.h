/* Ops along an axis. */
#ifndef NZRT_OPS_REDUCTIONS_H
#define NZRT_OPS_REDUCTIONS_H

#include <nzrt/tensor.h>
#include <stdbool.h>

#endif
