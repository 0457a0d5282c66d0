/* Ops on each element or stored value. */
#ifndef NZ_OPS_ELEMENTWISE_LIST_H
#define NZ_OPS_ELEMENTWISE_LIST_H

#define NZ_ELEMENTWISE_OPS(X) X(cast) X(relu) X(scale)

#endif
