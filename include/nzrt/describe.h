/* For tools that tell a person what is in a program, or what they may have meant. */
#ifndef NZRT_DESCRIBE_H
#define NZRT_DESCRIBE_H

#include <nzrt/program.h>

typedef enum nz_part {
    NZ_PART_INPUT,
    NZ_PART_OUTPUT,
    NZ_PART_WEIGHT,
    NZ_PART_VARIABLE, /* any other that a Paddle program declares */
    NZ_PART_OP,       /* one use of an op, of which `port` has only the name */
    NZ_PART_UNSUPPORTED_OP
} nz_part;

/* `port` has what the file declares, and lasts for the call. */
typedef void (*nz_part_visitor)(nz_part part, const nz_port *port, void *arg);

/* Visits the parts of a program file of any format, in the file's order. It needs no weights, and
 * works on a program that cannot be loaded because of its ops or its types. */
NZ_API nz_status nz_program_outline(const char *path, nz_part_visitor visit, void *arg);

/* The search for what an unknown name was meant to be. Set `typed`, zero the rest, offer each known
 * name to nz_suggest, and end the message with `text`. */
typedef struct nz_suggestion {
    const char *typed;
    int cost;
    char text[96]; /* "; did you mean 'NAME'?", or empty if no name is near */
} nz_suggestion;

NZ_API void nz_suggest(nz_suggestion *suggestion, const char *known);

#endif
