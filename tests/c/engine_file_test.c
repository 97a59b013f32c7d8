// Saving and loading engines: as they are, damaged, from a later release, and for another target.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/numbers.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

// Where the header's fields are, as documented.
enum { VERSION_AT = 8, CHECKSUM_AT = 24 };

static balun_test_path new_path(void) {
  balun_test_path folder = balun_test_folder();
  return balun_test_join(&folder, "parabola.balun");
}

static balun_test_path save_parabola(balun_device *device) {
  balun_test_path path = new_path();
  balun_engine *engine = balun_test_parabola_engine(device);
  assert_ok(balun_engine_save(engine, path.text, "a note", ERR));
  balun_engine_destroy(engine);
  return path;
}

static balun_blob saved_bytes(balun_device *device) {
  balun_blob bytes = {0};
  assert_ok(balun_file_read(AT_FDCWD, save_parabola(device).text, SIZE_MAX, &bytes, ERR));
  return bytes;
}

static balun_status load_bytes(const char *data, size_t size_bytes, balun_device *device,
                               balun_engine **out) {
  balun_test_path path = new_path();
  assert_ok(balun_file_write(AT_FDCWD, path.text, data, size_bytes, BALUN_FILE_DISPOSABLE, ERR));
  return balun_engine_load(path.text, device, out, ERR);
}

static void mend_checksum(balun_blob bytes) {
  balun_digest sum = balun_digest_of(bytes.data + BALUN_IMAGE_HEADER_BYTES,
                                     bytes.size_bytes - BALUN_IMAGE_HEADER_BYTES);
  memcpy(bytes.data + CHECKSUM_AT, &sum, sizeof sum);
}

static void check_loaded(balun_engine *engine, bool recompiled) {
  assert_int_equal(balun_engine_describe(engine)->compiled, recompiled);
  assert_string_equal(balun_engine_describe(engine)->note, "a note");
  balun_test_check_and_destroy(engine);
}

static void loads_with_no_compiler(void **state) {
  balun_test_path path = save_parabola(*state);
  balun_engine *engine = NULL;
  setenv("BALUN_CC", "no-such-compiler", 1);
  balun_status status = balun_engine_load(path.text, *state, &engine, ERR);
  unsetenv("BALUN_CC");
  assert_ok(status);

  // Saved again, over the file that it came from, it keeps its note.
  assert_ok(balun_engine_save(engine, path.text, NULL, ERR));
  check_loaded(engine, false);
  assert_ok(balun_engine_load(path.text, *state, &engine, ERR));
  check_loaded(engine, false);
}

static void refuses_damage_anywhere(void **state) {
  balun_blob bytes = saved_bytes(*state);
  assert_true(balun_is_saved_engine(bytes.data, bytes.size_bytes));
  balun_engine *engine;

  for (size_t at = 0; at < bytes.size_bytes; at += at < 64 ? 1 : 997) {
    assert_fails(load_bytes(bytes.data, at, *state, &engine), BALUN_INVALID, "damaged");

    bool in_version = at >= VERSION_AT && at < VERSION_AT + 8;
    bytes.data[at] ^= 0x10;
    assert_fails(load_bytes(bytes.data, bytes.size_bytes, *state, &engine),
                 in_version ? BALUN_UNSUPPORTED : BALUN_INVALID, "damaged");
    bytes.data[at] ^= 0x10;
  }
  assert_fails(load_bytes(bytes.data, bytes.size_bytes + 1, *state, &engine), BALUN_INVALID,
               "parabola.balun is damaged");
  free(bytes.data);
}

// Behind a right checksum, the decoder's own checks have to keep it within the bytes.
static void decodes_nonsense_safely(void **state) {
  balun_blob bytes = saved_bytes(*state);
  int n_refused = 0;

  for (size_t at = BALUN_IMAGE_HEADER_BYTES; at < bytes.size_bytes; at += 8) {
    balun_blob copy = {malloc(bytes.size_bytes), bytes.size_bytes};
    memcpy(copy.data, bytes.data, bytes.size_bytes);
    copy.data[at + at / 8 % 3] ^= 0x55;
    mend_checksum(copy);

    balun_engine *engine = NULL;
    n_refused += balun_engine_decode(copy, "it", *state, &engine, ERR) == BALUN_INVALID;
    balun_engine_destroy(engine);
  }
  assert_true(n_refused >= 20);
  free(bytes.data);
}

static void names_a_newer_format(void **state) {
  balun_blob bytes = saved_bytes(*state);
  bytes.data[VERSION_AT] = 2;
  balun_engine *engine;
  assert_fails(load_bytes(bytes.data, bytes.size_bytes, *state, &engine), BALUN_UNSUPPORTED,
               "format version 2");
  assert_non_null(strstr(ERR->message, "newer release"));
  free(bytes.data);
}

static void explains_wrong_paths(void **state) {
  balun_test_path folder = balun_test_folder(), pipe = balun_test_join(&folder, "pipe");
  balun_test_path missing = balun_test_join(&folder, "no/such.balun");
  assert_int_equal(mkfifo(pipe.text, 0600), 0);

  balun_engine *engine;
  assert_fails(balun_engine_load(missing.text, *state, &engine, ERR), BALUN_IO, "no/such.balun");
  assert_fails(balun_engine_load(folder.text, *state, &engine, ERR), BALUN_IO, "regular file");
  assert_fails(balun_engine_load(pipe.text, *state, &engine, ERR), BALUN_IO, "regular file");
  assert_fails(load_bytes("module {}", 9, *state, &engine), BALUN_INVALID, "not a saved");

  engine = balun_test_parabola_engine(*state);
  assert_fails(balun_engine_save(engine, missing.text, NULL, ERR), BALUN_IO, "no/such.balun");
  assert_fails(balun_engine_save(engine, pipe.text, NULL, ERR), BALUN_IO, "regular file");
  balun_engine_destroy(engine);
}

// Changes one byte, `offset` from where `text` first is, in an otherwise sound file.
static void check_recompiles_after(balun_device *device, const char *text, int offset) {
  balun_blob bytes = saved_bytes(device);
  char *found = memmem(bytes.data, bytes.size_bytes, text, strlen(text));
  assert_non_null(found);
  found[offset] ^= 0x40;
  mend_checksum(bytes);

  balun_engine *engine = NULL;
  assert_ok(load_bytes(bytes.data, bytes.size_bytes, device, &engine));
  check_loaded(engine, true);
  free(bytes.data);
}

static void recompiles_code_that_does_not_suit(void **state) {
  balun_device *device = *state;
  check_recompiles_after(device, device->target.name, 0); // another target
  check_recompiles_after(device, "program", 16);          // another kernel ABI
  check_recompiles_after(device, "multiply", 0);          // code that does not load
}

static void moves_from_the_cpu_to_any_device(void **state) {
  balun_device *cpu = balun_test_open("cpu");
  balun_engine *engine = NULL;
  assert_ok(balun_engine_load(save_parabola(cpu).text, *state, &engine, ERR));
  check_loaded(engine, *state != cpu);
}

static void runs_narrower_code_only_if_there_is_no_compiler(void **state) {
  balun_device *device = *state;
  for (const char *target = device->target.name; (target = balun_target_narrower(target));) {
    char name[32];
    snprintf(name, sizeof name, "cpu:%s", target);
    balun_test_path path = save_parabola(balun_test_open(name));

    balun_engine *engine = NULL;
    assert_ok(balun_engine_load(path.text, device, &engine, ERR));
    check_loaded(engine, true);

    setenv("BALUN_CC", "no-such-compiler", 1);
    balun_status status = balun_engine_load(path.text, device, &engine, ERR);
    unsetenv("BALUN_CC");
    assert_ok(status);
    check_loaded(engine, false);
  }
}

static void keeps_its_code_on_another_number_of_cores(void **state) {
  balun_device wider = *(balun_device *)*state;
  wider.target.cores += 3;
  balun_engine *engine = NULL;
  assert_ok(balun_engine_load(save_parabola(&wider).text, *state, &engine, ERR));
  check_loaded(engine, false);
}

int main(void) {
  setenv("BALUN_CACHE_DIR", "", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(loads_with_no_compiler),
      cmocka_unit_test(refuses_damage_anywhere),
      cmocka_unit_test(decodes_nonsense_safely),
      cmocka_unit_test(names_a_newer_format),
      cmocka_unit_test(explains_wrong_paths),
      cmocka_unit_test(recompiles_code_that_does_not_suit),
      cmocka_unit_test(moves_from_the_cpu_to_any_device),
      cmocka_unit_test(runs_narrower_code_only_if_there_is_no_compiler),
      cmocka_unit_test(keeps_its_code_on_another_number_of_cores),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
