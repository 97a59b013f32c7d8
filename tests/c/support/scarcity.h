// Making memory, mappings and threads run out at a chosen point. The linker sends the library's
// calls here, for the names that CMakeLists.txt lists.
#ifndef BALUN_TESTS_SCARCITY_H
#define BALUN_TESTS_SCARCITY_H

#include "support/runtime.h"

// Makes some objects, uses them and destroys them. It returns the first failure, which is in ERR.
typedef balun_status balun_test_life(void);

// Lives it once for each allocation, with that one failing. It must end well or with
// BALUN_NO_MEMORY, and keep no file or mapping. ASan sees to the rest.
//
// To save time, an allocation is passed over if an earlier one had the same last callers, or if it
// follows another from the same arena. With BALUN_TEST_THOROUGHLY set, only those from an arena
// are, after the first at each place in the code; and all is done again with memory that stays
// exhausted.
void balun_test_starve(const char *name, balun_test_life *life);

// While set, kernels for the CPU do nothing, which saves running the compiler.
extern bool balun_test_hollow_kernels;

#endif
