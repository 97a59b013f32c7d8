// A libFuzzer target for the PTX reader and translator: any text gives source or a message.
#include <stdlib.h>

#include "ptx/translate.h"

static bool translate_all(balun_arena *arena, const balun_ptx_text *text, const char *target_name) {
  BALUN_CATCH(arena, false);
  balun_target target;
  balun_ptx_program program = {0};
  if (!balun_target_named(target_name, &target))
    abort();

  balun_ptx_read(arena, &program, text);
  BALUN_EACH (kernel, program.kernels) {
    balun_ptx_request request = {&program, *kernel, &target, "fuzzed", .block = {24, 3, 1}};
    if (!balun_ptx_translate(arena, &request).source)
      abort();
  }
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  static const char *const targets[] = {"x86-64-v4", "cl-32", "sm_90"};
  balun_arena arena = {0};
  balun_ptx_text text = {"fuzz", (const char *)data, size_bytes};
  if (!translate_all(&arena, &text, targets[size_bytes % 3]) && !arena.error.message[0])
    abort();
  balun_arena_release(&arena);
  return 0;
}
