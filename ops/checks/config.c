/* The config file of the checks. Op names have only letters, digits and underscores, so the
 * punctuation of INI, TOML, YAML and shell files can all be taken without doubt. */
#include "ops/checks/choice.h"

#include "core/error.h"
#include "core/sizes.h"
#include "core/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONFIG_BYTES = 1 << 20 };

static const char word_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static nz_status read_text(const char *path, char *bytes)
{
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(bytes, 1, MAX_CONFIG_BYTES + 1, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (error)
        return error == ENOMEM ? NZ_NO_MEMORY()
                               : NZ_FAIL(NZ_IO_ERROR, "cannot read: %s", strerror(error));
    if (size > MAX_CONFIG_BYTES)
        return NZ_FAIL(NZ_INVALID, "it is over the limit of %d bytes", MAX_CONFIG_BYTES);
    bytes[size] = '\0';
    return strlen(bytes) == size ? NZ_OK : NZ_FAIL(NZ_INVALID, "it is not text in UTF-8");
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, " \t");
}

static nz_op_set *list_named(const char *word, size_t length, nz_choice *choice)
{
    static const char *const keys[] = {"compare", "fallback", "NZ_COMPARE_OPS", "NZ_FALLBACK_OPS"};
    for (int i = 0; i < NZ_COUNT_OF(keys); i++)
        if (nz_is_word(word, length, keys[i]))
            return i % 2 ? &choice->fallback : &choice->compare;
    return NULL;
}

/* Takes "KEY =", "KEY:", "--KEY" or "[KEY]" off the front of a line, and switches to that list. */
static nz_status take_key(char **line, nz_choice *choice, nz_op_set **list)
{
    bool heading = **line == '[';
    char *word = skip_blanks(*line + strspn(*line, "[-"));
    size_t length = strspn(word, word_characters);
    char *after = skip_blanks(word + length);
    bool assigned = !heading && length > 0 && (*after == '=' || *after == ':');
    nz_op_set *named = list_named(word, length, choice);
    if (named) {
        *list = named;
        *line = after + (assigned || (heading && *after == ']'));
    } else if (assigned || (heading && length > 0 && *after == ']' && !*skip_blanks(after + 1))) {
        word[length] = '\0';
        return NZ_FAIL(NZ_INVALID, "there is no key '%s'; the keys are compare and fallback", word);
    }
    return NZ_OK;
}

/* Blanks out quotes, the dash of a list's item, a continuation's backslash, and the brackets around
 * a list, which unlike those of a pattern enclose the whole line or have no partner on it. */
static void blank_punctuation(char *line)
{
    for (char *c = line; (c = strpbrk(c, "\"'"));)
        *c = ' ';
    char *first = skip_blanks(line), *last = first + strlen(first);
    while (last > first && strchr(" \t\\;,", last[-1]))
        *--last = '\0';
    if (last == first)
        return;
    char *opening = strchr(first, '['), *closing = strchr(first, ']');
    bool in_quotes = *first == '[' && first[1] == ' ';
    if (last[-1] == ']' && (!opening || in_quotes || (opening == first && closing == last - 1)))
        last[-1] = ' ';
    if (*first == '-' || in_quotes || (*first == '[' && !strchr(first, ']')))
        *first = ' ';
}

static nz_status read_line(char *line, nz_choice *choice, nz_op_set **list)
{
    line = skip_blanks(line);
    char *slashes = strstr(line, "//");
    if (slashes)
        *slashes = '\0';
    line[*line == ';' ? 0 : strcspn(line, "#")] = '\0';
    if (strncmp(line, "export ", strlen("export ")) == 0)
        line = skip_blanks(line + strlen("export "));
    nz_status status = take_key(&line, choice, list);
    if (status != NZ_OK)
        return status;
    blank_punctuation(line);
    return nz_choose_ops(line, *list);
}

/* A line ends in LF, CRLF or CR. */
static char *next_line(char **rest)
{
    bool pair = strncmp(*rest + strcspn(*rest, "\r\n"), "\r\n", 2) == 0;
    char *line = strsep(rest, "\r\n");
    if (pair)
        ++*rest;
    return line;
}

nz_status nz_read_check_config(const char *path, nz_choice *choice)
{
    char *text = malloc(MAX_CONFIG_BYTES + 1), *rest = text;
    nz_status status = text ? read_text(path, text) : NZ_NO_MEMORY();
    if (status == NZ_OK && strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        rest += 3;
    nz_op_set *list = &choice->compare;
    for (int number = 1; status == NZ_OK && rest; number++)
        if ((status = read_line(next_line(&rest), choice, &list)) != NZ_OK)
            nz_error_prefix("line %d", number);
    if (status != NZ_OK)
        nz_error_prefix("%s", path);
    free(text);
    return status;
}
