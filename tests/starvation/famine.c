#include "tests/starvation/famine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#define TRUE_NAME(name) "__interceptor_" #name
#define SELF_COUNTED false
#else
#define TRUE_NAME(name) "__libc_" #name
#define SELF_COUNTED true
#endif

/* These run before the sanitizers have started. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define HOOK EARLY __attribute__((visibility("default")))

void *true_malloc(size_t size) __asm__(TRUE_NAME(malloc));
void *true_calloc(size_t count, size_t size) __asm__(TRUE_NAME(calloc));
void *true_realloc(void *block, size_t size) __asm__(TRUE_NAME(realloc));
void *true_memalign(size_t alignment, size_t size) __asm__(TRUE_NAME(memalign));
void true_free(void *block) __asm__(TRUE_NAME(free));

static _Thread_local bool joined;

static struct {
    _Atomic long countdown; /* the allocation that brings it to 0 fails */
    _Atomic bool lasting, struck;
    _Atomic long blocks;
} famine;

EARLY static bool must_fail(void)
{
    bool fails = joined && ((famine.struck && famine.lasting) ||
                            (famine.countdown > 0 && --famine.countdown == 0));
    famine.struck |= fails;
    if (fails)
        errno = ENOMEM;
    return fails;
}

EARLY static void *counted(void *block)
{
    famine.blocks += SELF_COUNTED && block;
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names. */
HOOK void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(true_malloc(size));
}

HOOK void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(true_calloc(count, size));
}

HOOK void *realloc(void *block, size_t size)
{
    return !block ? malloc(size) : must_fail() ? NULL : true_realloc(block, size);
}

HOOK int posix_memalign(void **out, size_t alignment, size_t size)
{
    *out = must_fail() ? NULL : counted(true_memalign(alignment, size));
    return *out ? 0 : ENOMEM;
}

HOOK void free(void *block)
{
    famine.blocks -= SELF_COUNTED && block;
    true_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer does the counting, as its strdup and the like do not call the functions above. */
HOOK void on_malloc(const void *block, size_t size) __asm__("__sanitizer_malloc_hook");
HOOK void on_free(const void *block) __asm__("__sanitizer_free_hook");
HOOK const char *known_leaks(void) __asm__("__lsan_default_suppressions");
HOOK void pause_leak_checks(void) __asm__("__lsan_disable");
HOOK void resume_leak_checks(void) __asm__("__lsan_enable");

void on_malloc(const void *block, size_t size)
{
    (void)block, (void)size;
    famine.blocks++;
}

void on_free(const void *block)
{
    (void)block;
    famine.blocks--;
}

const char *known_leaks(void)
{
    return "leak:libzip.so";
}
#endif

void excuse_leaks(bool on)
{
#ifdef __SANITIZE_ADDRESS__
    (on ? pause_leak_checks : resume_leak_checks)();
#else
    (void)on;
#endif
}

void join_famine(void)
{
    joined = true;
}

void begin_famine(long countdown, bool lasting)
{
    famine.lasting = lasting;
    famine.countdown = countdown;
}

long end_famine(void)
{
    long left = famine.countdown;
    famine.countdown = 0;
    famine.struck = false;
    return left;
}

long resources_held(void)
{
    long held = famine.blocks;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        held += fcntl(descriptor, F_GETFD) >= 0;
    return held;
}
