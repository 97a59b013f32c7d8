// Bytes, profiles and exports from C, where the sanitizers watch who owns what.
#include <stdlib.h>
#include <string.h>

#include "balun/export.h"
#include "balun/profile.h"
#include "base/numbers.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

static void an_engine_outlives_its_bytes(void **state) {
  balun_engine *engine = balun_test_parabola_engine(*state);
  void *data = NULL;
  size_t size_bytes = 0;
  assert_ok(balun_engine_to_bytes(engine, "a note", &data, &size_bytes, ERR));
  balun_engine_destroy(engine);

  assert_fails(balun_engine_from_bytes(NULL, 0, *state, &engine, ERR), BALUN_INVALID, "damaged");
  assert_fails(balun_engine_from_bytes(data, size_bytes - 1, *state, &engine, ERR), BALUN_INVALID,
               "damaged");
  assert_ok(balun_engine_from_bytes(data, size_bytes, *state, &engine, ERR));
  free(data);
  assert_string_equal(balun_engine_describe(engine)->note, "a note");
  balun_test_check_and_destroy(engine);
}

static void a_profile_outlives_its_engine(void **state) {
  balun_graph *graph = balun_test_parabola_graph();
  balun_engine *engine = NULL;
  assert_ok(balun_compile(graph, *state, &engine, ERR));
  balun_graph_destroy(graph);

  balun_test_rig rig = balun_test_rig_create(engine);
  assert_true(balun_test_parabola_is_right(&rig, BALUN_TEST_BOUND, 1));
  balun_profile *profile = NULL;
  assert_ok(balun_context_profile(rig.context, 0, &profile, ERR));
  balun_test_rig_destroy(&rig);
  balun_engine_destroy(engine);

  assert_int_equal(profile->n_kernels, 1);
  assert_int_equal((int)profile->kernels[0].bytes, 2 * BALUN_TEST_BYTES);
  assert_non_null(strstr(profile->table, profile->kernels[0].name));
  balun_profile_destroy(profile);
}

static void an_export_takes_a_folder_once(void **state) {
  balun_engine *engine = balun_test_parabola_engine(*state);
  balun_test_path parent = balun_test_folder(), folder = balun_test_join(&parent, "parabola");
  assert_ok(balun_engine_export(engine, folder.text, ERR));
  assert_fails(balun_engine_export(engine, folder.text, ERR), BALUN_IO, "not empty");
  balun_engine_destroy(engine);

  balun_blob header = {0};
  balun_test_path path = balun_test_join(&folder, "include/parabola_engine.h");
  assert_ok(balun_file_read(AT_FDCWD, path.text, SIZE_MAX, &header, ERR));
  assert_non_null(strstr(header.data, "float32[s[0]]"));
  free(header.data);
}

int main(void) {
  setenv("BALUN_CACHE_DIR", "", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_engine_outlives_its_bytes),
      cmocka_unit_test(a_profile_outlives_its_engine),
      cmocka_unit_test(an_export_takes_a_folder_once),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
