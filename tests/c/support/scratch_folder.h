// Folders for a test's files, all inside one that is removed when the test program ends.
#ifndef BALUN_TESTS_SCRATCH_FOLDER_H
#define BALUN_TESTS_SCRATCH_FOLDER_H

#include <limits.h>

typedef struct balun_test_path {
  char text[PATH_MAX];
} balun_test_path;

// Makes a new, empty folder.
balun_test_path balun_test_folder(void);
balun_test_path balun_test_join(const balun_test_path *folder, const char *name);

#endif
