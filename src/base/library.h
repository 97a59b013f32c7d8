// Vendors' libraries are opened at run time, so that a missing one is a message, not a link error.
#ifndef BALUN_BASE_LIBRARY_H
#define BALUN_BASE_LIBRARY_H

#include <dlfcn.h>
#include <string.h>

// Stores a library's function in the pointer at `slot`. If there is none, stores its name in
// `missing`, which may be NULL.
static inline void balun_find_function(void *library, const char *name, void *slot,
                                       const char **missing) {
  void *function = dlsym(library, name);
  memcpy(slot, &function, sizeof function);
  if (!function && missing)
    *missing = name;
}

#endif
