// The cache of compiled engines. Each test has a new folder for it.
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "engine/cache.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

static balun_test_path cache;

static int use_new_cache(void **state) {
  (void)state;
  balun_test_path folder = balun_test_folder();
  cache = balun_test_join(&folder, "made/on/demand");
  return setenv("BALUN_CACHE_DIR", cache.text, 1);
}

// Compiles and runs the parabola, and tells whether it came from the cache.
static bool hits(balun_device *device) {
  balun_graph *g = balun_test_parabola_graph();
  balun_engine *engine = NULL;
  assert_ok(balun_compile(g, device, &engine, ERR));
  balun_graph_destroy(g);

  bool hit = !balun_engine_describe(engine)->compiled;
  balun_test_check_and_destroy(engine);
  return hit;
}

static balun_test_path only_entry(void) {
  glob_t found;
  assert_int_equal(glob(balun_test_join(&cache, "*").text, 0, NULL, &found), 0);
  assert_int_equal(found.gl_pathc, 1);

  balun_test_path path;
  snprintf(path.text, sizeof path.text, "%s", found.gl_pathv[0]);
  globfree(&found);
  return path;
}

static mode_t permissions(const char *path) {
  struct stat status;
  assert_int_equal(stat(path, &status), 0);
  return status.st_mode & 0777;
}

static void compiles_once_into_a_private_folder(void **state) {
  assert_false(hits(*state));
  assert_true(hits(*state));
  assert_int_equal(permissions(cache.text), 0700);
  assert_int_equal(permissions(only_entry().text), 0600);
}

static void tells_graphs_and_targets_apart(void **state) {
  balun_device wider = *(balun_device *)*state;
  wider.target.cores++;
  balun_bytes graph = {"one", 3};

  balun_cache_entry entries[] = {
      balun_cache_open(*state, graph),
      balun_cache_open(*state, graph),
      balun_cache_open(*state, (balun_bytes){"two", 3}),
      balun_cache_open(&wider, graph),
  };
  assert_string_equal(entries[0].name, entries[1].name);
  assert_string_not_equal(entries[0].name, entries[2].name);
  assert_string_not_equal(entries[0].name, entries[3].name);
  for (int i = 0; i < BALUN_COUNT(entries); i++)
    balun_cache_close(&entries[i]);
}

static void replaces_a_damaged_entry(void **state) {
  assert_false(hits(*state));
  assert_int_equal(truncate(only_entry().text, 1000), 0);
  assert_false(hits(*state));
  assert_true(hits(*state));
}

static void distrusts_a_folder_that_others_can_write(void **state) {
  assert_false(hits(*state));
  assert_int_equal(chmod(cache.text, 0770), 0);
  assert_false(hits(*state));
}

static void works_with_no_cache(void **state) {
  setenv("BALUN_CACHE_DIR", "", 1);
  assert_false(hits(*state));
  assert_false(hits(*state));

  balun_test_path folder = balun_test_folder(), file = balun_test_join(&folder, "file");
  assert_ok(balun_file_write(AT_FDCWD, file.text, "", 0, BALUN_FILE_DISPOSABLE, ERR));
  setenv("BALUN_CACHE_DIR", balun_test_join(&file, "below").text, 1);
  assert_false(hits(*state));
}

static void follows_the_xdg_convention(void **state) {
  balun_test_path folder = balun_test_folder();
  unsetenv("BALUN_CACHE_DIR");
  setenv("XDG_CACHE_HOME", folder.text, 1);
  assert_false(hits(*state));
  cache = balun_test_join(&folder, "balun");
  assert_int_equal(permissions(only_entry().text), 0600);
}

static void serves_many_processes_at_once(void **state) {
  char *words[] = {"engine_cache_test", ((balun_device *)*state)->info.name, NULL};
  pid_t children[6];
  for (int i = 0; i < BALUN_COUNT(children); i++)
    assert_int_equal(posix_spawn(&children[i], "/proc/self/exe", NULL, NULL, words, environ), 0);

  for (int i = 0; i < BALUN_COUNT(children); i++) {
    int ending = -1;
    waitpid(children[i], &ending, 0);
    assert_int_equal(ending, 0);
  }
  assert_true(hits(*state));
  assert_int_equal(permissions(only_entry().text), 0600);
}

static void check_multiplying_by(balun_device *cpu, int factor) {
  balun_graph *g;
  balun_engine *engine;
  balun_context *context;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *x = balun_input(g, "x", BALUN_I32, (balun_shape){0});
  balun_output(g, "y", balun_binary(g, BALUN_MULTIPLY, x, balun_scalar(g, BALUN_I32, factor)));
  assert_ok(balun_compile(g, cpu, &engine, ERR));

  int32_t in = 7, out = 0;
  assert_ok(balun_context_create(engine, &context, ERR));
  assert_ok(balun_context_bind_input(context, 0, &in, sizeof in, ERR));
  assert_ok(balun_context_bind_output(context, 0, &out, sizeof out, ERR));
  assert_ok(balun_context_run(context, ERR));
  assert_int_equal(out, 7 * factor);

  balun_context_destroy(context);
  balun_engine_destroy(engine);
  balun_graph_destroy(g);
}

// Each writer's entry is its own letter, as often as that letter's code.
static void write_read_and_evict(balun_device *cpu, int number) {
  char mine[128];
  memset(mine, 'a' + number, sizeof mine);
  for (int round = 0; round < 40; round++) {
    int key = round % 3;
    balun_cache_entry entry = balun_cache_open(cpu, (balun_bytes){&key, sizeof key});
    balun_cache_write(&entry, (balun_blob){mine, (size_t)*mine});

    balun_blob found = {0};
    if (balun_cache_read(&entry, &found)) {
      assert_int_equal(found.size_bytes, *found.data);
      assert_int_equal(strspn(found.data, (char[]){*found.data, 0}), found.size_bytes);
    }
    free(found.data);
    balun_cache_trim(entry.folder, INT32_MAX, 3);
    balun_cache_close(&entry);
  }
}

static void serves_eight_processes_that_also_evict(void **state) {
  (void)state;
  balun_device *cpu = balun_test_open("cpu");
  pid_t children[8];
  for (int i = 0; i < BALUN_COUNT(children); i++) {
    if ((children[i] = fork()) != 0)
      continue;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    check_multiplying_by(cpu, 3);
    write_read_and_evict(cpu, i);
    check_multiplying_by(cpu, 3 + i / 2);
    _exit(0);
  }

  for (int i = 0; i < BALUN_COUNT(children); i++) {
    int ending = -1;
    waitpid(children[i], &ending, 0);
    assert_int_equal(ending, 0);
  }
  glob_t drafts;
  assert_int_equal(glob(balun_test_join(&cache, "*part").text, 0, NULL, &drafts), GLOB_NOMATCH);
}

static void evicts_what_was_used_longest_ago(void **state) {
  static char content[100];
  balun_cache_entry entries[4];
  for (int i = 0; i < BALUN_COUNT(entries); i++) {
    entries[i] = balun_cache_open(*state, (balun_bytes){&i, sizeof i});
    balun_cache_write(&entries[i], (balun_blob){content, sizeof content});
    struct timespec times[] = {{.tv_sec = i}, {.tv_sec = i}};
    assert_int_equal(utimensat(entries[i].folder, entries[i].name, times, 0), 0);
  }

  int folder = entries[0].folder;
  assert_ok(balun_file_write(folder, "notes.txt", "mine", 4, BALUN_FILE_DISPOSABLE, ERR));
  balun_blob image = {0};
  assert_true(balun_cache_read(&entries[0], &image));
  free(image.data);

  balun_cache_trim(folder, 250, 10);
  for (int i = 0; i < BALUN_COUNT(entries); i++)
    assert_int_equal(faccessat(folder, entries[i].name, F_OK, 0) == 0, i == 0 || i == 3);

  balun_cache_trim(folder, 250, 0);
  assert_string_equal(strrchr(only_entry().text, '/'), "/notes.txt");
  for (int i = 0; i < BALUN_COUNT(entries); i++)
    balun_cache_close(&entries[i]);
}

#define TEST(name) cmocka_unit_test_setup(name, use_new_cache)

int main(int argc, char **argv) {
  // As one of the many processes: the first compilation races, and the second has to hit.
  if (argc > 1) {
    balun_device *device = balun_test_open(argv[1]);
    hits(device);
    return !hits(device);
  }

  const struct CMUnitTest tests[] = {
      TEST(compiles_once_into_a_private_folder),
      TEST(tells_graphs_and_targets_apart),
      TEST(replaces_a_damaged_entry),
      TEST(distrusts_a_folder_that_others_can_write),
      TEST(works_with_no_cache),
      TEST(follows_the_xdg_convention),
      TEST(serves_many_processes_at_once),
      TEST(serves_eight_processes_that_also_evict),
      TEST(evicts_what_was_used_longest_ago),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
