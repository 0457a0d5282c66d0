/* A loaded program: a graph, and a schedule for each signature of inputs that it has met. */
#ifndef NZ_GRAPH_PROGRAM_H
#define NZ_GRAPH_PROGRAM_H

#include "graph/graph.h"

struct nz_program {
    nz_object object;
    nz_context *ctx;
    nz_graph graph;
    bool fuse;
    nz_cache schedules;
};

/* A program whose graph a front end then fills. NULL with the message set. */
nz_program *nz_program_new(nz_context *ctx, bool fuse);

/* Ends the filling. If the inputs declare their types, errors of type are found now, and the
 * outputs get theirs. */
nz_status nz_program_check(nz_program *program);

#endif
