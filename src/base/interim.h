// Files and folders that exist only while some work lasts, and that a killed process leaves behind.
//
// Each is named STEM.N.balun-part with the lowest N that is free, and its maker holds a lock on it.
// One with no lock has lost its maker, and whoever next uses the same stem removes it.
#ifndef BALUN_BASE_INTERIM_H
#define BALUN_BASE_INTERIM_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

typedef struct balun_interim {
  int folder; // where `path` starts, or AT_FDCWD
  int file;   // open for writing, unless it is a folder
  char path[PATH_MAX];
} balun_interim;

// These return 0 or an errno. `mode` has S_IFDIR for a folder.
int balun_interim_create(int folder, const char *stem, mode_t mode, balun_interim *out);
// Gives it its lasting name, in place of what had that. It is removed if that fails.
int balun_interim_keep(const balun_interim *interim, const char *path);
// Whether it belongs to this user.
bool balun_interim_is_own(const balun_interim *interim);
// With all that is in it.
void balun_interim_remove(const balun_interim *interim);

#endif
