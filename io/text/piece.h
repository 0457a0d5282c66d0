/* One thread's share of a block of text, and the rows that it holds. */
#ifndef NZ_IO_TEXT_PIECE_H
#define NZ_IO_TEXT_PIECE_H

#include "io/text/fields.h"

/* What is known of the indices of a run of rows. */
typedef struct nz_survey {
    int64_t greatest[NZ_MAX_RANK]; /* -1 with no rows */
    /* Whether each row comes after the one before, with the first axis or the last the slowest to
     * change. Either shows that none is repeated. */
    bool row_major, column_major;
    nz_cell first[NZ_MAX_RANK], last[NZ_MAX_RANK];
} nz_survey;

typedef struct nz_piece {
    nz_bytes text;  /* parsing takes the lines off it */
    nz_cell *cells; /* row after row */
    int64_t rows, lines;
    nz_status status;
    nz_survey survey;
} nz_piece;

/* A cell takes a character and a separator at least, but for the one that fails. */
static inline int64_t nz_most_cells(nz_bytes text)
{
    return text.size / 2 + 2;
}

/* Stops at the end, at a bad line, or after `most_rows`. The message is the calling thread's. */
void nz_parse_piece(const nz_row_form *form, nz_piece *piece, int64_t most_rows);

nz_survey nz_empty_survey(void);

/* Extends a survey by that of the rows which follow. */
void nz_join_surveys(nz_survey *survey, const nz_survey *next, int rank);

#endif
