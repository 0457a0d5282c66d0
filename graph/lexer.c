#include "graph/lexer.h"

#include "core/error.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_one_of(char c, const char *set)
{
    while (*set && *set != c)
        set++;
    return *set;
}

bool nz_is_name_character(char c)
{
    return is_digit(c) || c == '_' || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

static char peek(const nz_lexer *lexer, int ahead)
{
    return (char)(lexer->end - lexer->at > ahead ? lexer->at[ahead] : '\0');
}

static void pass_newline(nz_lexer *lexer)
{
    lexer->line_start = ++lexer->at;
    lexer->line++;
}

static void skip_blanks(nz_lexer *lexer)
{
    bool continued = false;
    while (lexer->at < lexer->end) {
        char c = *lexer->at;
        if (c == '#') {
            const char *newline = memchr(lexer->at, '\n', lexer->end - lexer->at);
            lexer->at = newline ? newline : lexer->end;
        } else if (c == '\n' && (continued || lexer->open_brackets > 0)) {
            continued = false;
            pass_newline(lexer);
        } else if (is_one_of(c, " \t\r\f") || (c == '\\' && is_one_of(peek(lexer, 1), "\r\n"))) {
            continued |= c == '\\';
            lexer->at++;
        } else {
            return;
        }
    }
}

/* Takes trailing letters too, so that "3x" is one bad number and not two tokens. */
static void pass_number(nz_lexer *lexer)
{
    for (char c = peek(lexer, 0); nz_is_name_character(c) || c == '.'; c = peek(lexer, 0))
        lexer->at += is_one_of(c, "eE") && is_one_of(peek(lexer, 1), "+-") ? 2 : 1;
}

static void pass_string(nz_lexer *lexer)
{
    char quote = *lexer->at++;
    while (lexer->at < lexer->end && *lexer->at != '\n') {
        char c = *lexer->at++;
        if (c == quote)
            return;
        lexer->line_start += (c & 0xc0) == 0x80;
        lexer->at += c == '\\' && peek(lexer, 0) != '\0' && peek(lexer, 0) != '\n';
    }
}

static void pass_symbol(nz_lexer *lexer)
{
    char c = *lexer->at++, next = peek(lexer, 0);
    lexer->open_brackets += is_one_of(c, "([{") - is_one_of(c, ")]}");
    lexer->at += (c == '*' && next == '*') || (is_one_of(c, "<>=!") && next == '=');
    /* The rest of a UTF-8 character, so that a message can show it. */
    while ((peek(lexer, 0) & 0xc0) == 0x80)
        lexer->at++;
}

static nz_token_kind pass_token(nz_lexer *lexer)
{
    char c = peek(lexer, 0);
    if (lexer->at == lexer->end)
        return NZ_TOKEN_END;
    if (c == '\n' || c == ';') {
        if (c == '\n')
            pass_newline(lexer);
        else
            lexer->at++;
        return NZ_TOKEN_BREAK;
    }
    if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1)))) {
        pass_number(lexer);
        return NZ_TOKEN_NUMBER;
    }
    if (nz_is_name_character(c)) {
        while (nz_is_name_character(peek(lexer, 0)))
            lexer->at++;
        return NZ_TOKEN_NAME;
    }
    if (c == '"' || c == '\'') {
        pass_string(lexer);
        return NZ_TOKEN_STRING;
    }
    pass_symbol(lexer);
    return NZ_TOKEN_SYMBOL;
}

void nz_lexer_advance(nz_lexer *lexer)
{
    skip_blanks(lexer);
    nz_token token = {.text.data = lexer->at,
                      .line = lexer->line,
                      .column = (int)(lexer->at - lexer->line_start) + 1};
    token.kind = pass_token(lexer);
    token.text.size = lexer->at - token.text.data;
    lexer->token = token;
}

nz_lexer nz_lexer_start(nz_bytes text)
{
    nz_skip_byte_order_mark(&text);
    nz_lexer lexer = {
        .at = text.data, .end = text.data + text.size, .line_start = text.data, .line = 1};
    nz_lexer_advance(&lexer);
    return lexer;
}

bool nz_token_is(const nz_token *token, const char *text)
{
    return token->text.size > 0 && *token->text.data == *text &&
           (size_t)token->text.size == strlen(text) &&
           memcmp(token->text.data, text, token->text.size) == 0;
}

/* The code of the escape after a backslash, or 0 if it is not one of ours. */
static int unescape(nz_bytes *rest)
{
    static const char letters[] = "nrt\\'\"", codes[] = "\n\r\t\\'\"";
    const char *letter = nz_bytes_take(rest, 1), *digits;
    char hex[5] = "";
    if (letter && is_one_of(*letter, letters))
        return codes[strchr(letters, *letter) - letters];
    if (!letter || *letter != 'u' || !(digits = nz_bytes_take(rest, 4)) ||
        strspn(memcpy(hex, digits, 4), "0123456789abcdefABCDEF") != 4)
        return 0;
    return (int)strtol(hex, NULL, 16);
}

/* Returns the end of what it wrote, or NULL for a code that stands for nothing. */
static char *put_utf8(char *out, int code)
{
    if (code < 0x80 || (code >= NZ_STRAY_BYTE + 0x80 && code <= NZ_STRAY_BYTE + 0xff)) {
        *out = (char)code;
        return code ? out + 1 : NULL;
    }
    if (code >= 0xd800 && code < 0xe000)
        return NULL;
    if (code >= 0x800)
        *out++ = (char)(0xe0 | code >> 12);
    *out++ = (char)((code >= 0x800 ? 0x80 : 0xc0) | (code >> 6 & 0x3f));
    *out++ = (char)(0x80 | (code & 0x3f));
    return out;
}

nz_status nz_token_string(const nz_token *token, char *out)
{
    nz_bytes rest = token->text;
    char quote = *nz_bytes_take(&rest, 1);
    for (const char *c; (c = nz_bytes_take(&rest, 1));) {
        if (*c == quote) {
            *out = '\0';
            return NZ_OK;
        }
        if (*c != '\\')
            *out++ = *c;
        else if (!(out = put_utf8(out, unescape(&rest))))
            return NZ_FAIL(NZ_INVALID,
                           "the escapes in a string are \\\\, \\', \\\", \\n, \\r, \\t, "
                           "and \\u with the four hex digits of a character");
    }
    return NZ_FAIL(NZ_INVALID, "the string has no closing quote");
}
