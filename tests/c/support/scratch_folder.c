#include "support/scratch_folder.h"

#include <assert.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static balun_test_path root;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static void remove_root(void) {
  nftw(root.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static balun_test_path make_unique(const balun_test_path *parent) {
  balun_test_path folder = balun_test_join(parent, "balun-test-XXXXXX");
  const char *made = mkdtemp(folder.text);
  assert(made);
  return folder;
}

balun_test_path balun_test_folder(void) {
  if (!root.text[0]) {
    root = make_unique(&(balun_test_path){P_tmpdir});
    atexit(remove_root);
  }
  return make_unique(&root);
}

balun_test_path balun_test_join(const balun_test_path *folder, const char *name) {
  balun_test_path path;
  int length = snprintf(path.text, sizeof path.text, "%s/%s", folder->text, name);
  assert(length < PATH_MAX);
  return path;
}
