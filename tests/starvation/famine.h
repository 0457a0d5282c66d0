/* Replaces malloc and its kin for the whole process, to count blocks and to fail on demand. */
#ifndef NZ_TESTS_STARVATION_FAMINE_H
#define NZ_TESTS_STARVATION_FAMINE_H

#include <stdbool.h>

/* A thread starves only once it has joined, as the sanitizers allocate to start one. */
void join_famine(void);

/* Fails the allocation that brings `countdown` to 0, and if `lasting` all those after it. */
void begin_famine(long countdown, bool lasting);

/* Gives what is left of the countdown. */
long end_famine(void);

/* While this is on, the leak sanitizer passes over the thread's new blocks; they are still counted
 * below. It is for leaks in the C library, which has no symbols to suppress them by. */
void excuse_leaks(bool on);

/* Heap blocks and file descriptors. */
long resources_held(void);

#endif
