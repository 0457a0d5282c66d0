#include "ops/checks/choice.h"

#include "core/error.h"
#include "ops/describe.h"

#include <errno.h>
#include <regex.h>
#include <string.h>

/* regcomp recurses on parentheses, so their depth needs a limit. */
enum { PATTERN_SIZE = 2048 };

static const char spaces[] = " \t\r\n";

/* A comma inside {1,2} or [a,b] belongs to the pattern. */
static size_t pattern_length(const char *list)
{
    size_t length = 0;
    for (int depth = 0; list[length] && list[length] != '\n'; length++) {
        if (list[length] == ',' && depth <= 0)
            break;
        depth += (strchr("[{", list[length]) != NULL) - (strchr("]}", list[length]) != NULL);
    }
    return length;
}

/* POSIX gives the longest match from the first place that has one, so the whole name if it can. */
static bool matches_whole(const regex_t *regex, const char *name)
{
    regmatch_t match;
    return regexec(regex, name, 1, &match, 0) == 0 && match.rm_so == 0 && !name[match.rm_eo];
}

static const char *hint_for(const char *pattern)
{
    if (strchr(pattern, '*') && !strstr(pattern, ".*"))
        return "; write .* for any text";
    return strpbrk(pattern, " \t;") ? "; separate patterns with commas" : NULL;
}

static nz_status choose(const char *pattern, nz_op_set *set)
{
    regex_t regex;
    const char *hint = hint_for(pattern);
    int error = regcomp(&regex, pattern, REG_EXTENDED);
    if (error == REG_ESPACE)
        return NZ_NO_MEMORY();
    if (error) {
        char cause[128];
        regerror(error, &regex, cause, sizeof cause);
        return NZ_FAIL(NZ_INVALID, "pattern '%s' is not a regular expression: %s%s", pattern, cause,
                       hint ? hint : "");
    }
    bool any = false;
    errno = 0;
    for (int i = 0; i < NZ_OP_COUNT; i++)
        if (matches_whole(&regex, nz_ops[i]->name))
            any = set->has[i] = true;
    /* glibc reports a failed allocation as no match. */
    bool starved = errno == ENOMEM;
    regfree(&regex);
    if (starved)
        return NZ_NO_MEMORY();
    return any ? NZ_OK
               : NZ_FAIL(NZ_INVALID, "pattern '%s' matches the whole name of no op%s", pattern,
                         hint ? hint : nz_suggest_op(pattern).text);
}

nz_status nz_choose_ops(const char *patterns, nz_op_set *set)
{
    nz_status status = NZ_OK;
    while (status == NZ_OK && *(patterns += strspn(patterns, ", \t\r\n"))) {
        char pattern[PATTERN_SIZE] = "";
        size_t length = pattern_length(patterns);
        while (strchr(spaces, patterns[length - 1]))
            length--;
        if (length >= sizeof pattern)
            return NZ_FAIL(NZ_INVALID, "a pattern is over the limit of %zu bytes",
                           sizeof pattern - 1);
        status = choose(memcpy(pattern, patterns, length), set);
        patterns += length;
    }
    return status;
}
