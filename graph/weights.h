/* Where a program's weights are. A file is opened only if the program turns out to have some. */
#ifndef NZ_GRAPH_WEIGHTS_H
#define NZ_GRAPH_WEIGHTS_H

#include "io/mapping.h"

typedef struct nz_weights {
    const char *path; /* NULL if the contents were given, or nothing was */
    nz_bytes contents;
    nz_mapping *mapping; /* of the file. Contents that were given have none, and are copied */
} nz_weights;

/* Makes `contents` valid. */
nz_status nz_weights_open(nz_weights *weights);
void nz_weights_close(nz_weights *weights);

/* Adds the file's name to the message. */
void nz_blame_weights(const nz_weights *weights);

#endif
