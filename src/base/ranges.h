// Named ranges on the timeline of NVIDIA's Nsight. With no tool attached, each end of a range costs
// the test of one pointer.
#ifndef BALUN_BASE_RANGES_H
#define BALUN_BASE_RANGES_H

typedef struct balun_range_functions {
  int (*push)(const char *name), (*pop)(void);
} balun_range_functions;

extern balun_range_functions balun_ranges; // both NULL without a tool

// Looks for a tool, the first time. Call it before a range, where there is no deadline yet.
void balun_ranges_attach(void);

// Ranges nest within a thread.
static inline void balun_range_begin(const char *name) {
  if (balun_ranges.push)
    balun_ranges.push(name);
}

static inline void balun_range_end(void) {
  if (balun_ranges.pop)
    balun_ranges.pop();
}

#endif
