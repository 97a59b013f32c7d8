// A libFuzzer target for FAPI: any bytes give messages or errors, the reader always moves on, and
// what it gives can be written and read again.
#include "balun/fapi.h"
#include "fuzz.h"

// Writing touches all of every payload, so the sanitizer sees any that is outside the input.
static void rewrite(const balun_fapi_message *message) {
  size_t size_bytes = balun_fapi_write(message, NULL, 0), offset = 0;
  if (!size_bytes) // a piece of TX_Data may be too long to stay in one
    return;

  void *bytes = malloc(size_bytes);
  balun_fapi_message again;
  require(balun_fapi_write(message, bytes, size_bytes) == size_bytes);
  require(balun_fapi_read(bytes, size_bytes, &offset, &again, NULL) == BALUN_OK);
  require(again.type == message->type && again.count == message->count && offset == size_bytes);
  free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  for (size_t offset = 0, before = 0; offset < size_bytes; before = offset) {
    balun_fapi_message message;
    balun_error err = {0};
    balun_status status = balun_fapi_read(data, size_bytes, &offset, &message, &err);

    require(offset > before && offset <= size_bytes && err.status == status);
    if (status == BALUN_OK)
      rewrite(&message);
  }
  return 0;
}
