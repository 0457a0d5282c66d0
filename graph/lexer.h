/* Cuts program text into tokens, by Python's rules. */
#ifndef NZ_GRAPH_LEXER_H
#define NZ_GRAPH_LEXER_H

#include "io/file.h"

typedef enum nz_token_kind {
    NZ_TOKEN_END,
    NZ_TOKEN_BREAK, /* ';', or a newline outside brackets */
    NZ_TOKEN_NAME,
    NZ_TOKEN_NUMBER,
    NZ_TOKEN_STRING, /* with its quotes and escapes */
    NZ_TOKEN_SYMBOL  /* any other character, or an operator of two */
} nz_token_kind;

typedef struct nz_token {
    nz_token_kind kind;
    nz_bytes text;
    int line, column;
} nz_token;

/* Copy one to look ahead. */
typedef struct nz_lexer {
    nz_token token; /* the current one */
    const char *at, *end;
    const char
        *line_start; /* moved on by the later bytes of each character, which are no columns */
    int line, open_brackets;
} nz_lexer;

nz_lexer nz_lexer_start(nz_bytes text);
void nz_lexer_advance(nz_lexer *lexer);

bool nz_token_is(const nz_token *token, const char *text);

/* Undoes the quoting of a string token into `out`, which has room for the token. */
nz_status nz_token_string(const nz_token *token, char *out);

bool nz_is_name_character(char c);

#endif
