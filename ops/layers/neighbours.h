/* Neighbour maps: which input site meets which output site, through which tap of a window. */
#ifndef NZ_OPS_LAYERS_NEIGHBOURS_H
#define NZ_OPS_LAYERS_NEIGHBOURS_H

#include "ops/job.h"

typedef struct nz_neighbours {
    nz_object object;
    nz_pattern *sites; /* of the output; NULL if they are the input's */
    nz_buffer *order;  /* the output row of each site in sorted order; NULL if that is the order */
    nz_buffer *starts, *inputs, *outputs;
    nz_pairs pairs; /* a view of those three */
} nz_neighbours;

/* A window as an op's attributes give it. Each list has one entry, or one for each axis. */
typedef struct nz_window_spec {
    const int64_t *taps; /* for each sparse axis after the batch */
    const nz_attr *paddings, *dilations, *strides;
    bool submanifold; /* the window is centred and has stride 1, whatever the lists say */
} nz_window_spec;

/* The map is cached on the pattern under the whole geometry, so all layers that have one geometry
 * share it, and no others. */
const nz_neighbours *nz_find_neighbours(nz_job *job, const nz_pattern *sites,
                                        const nz_window_spec *spec);

#endif
