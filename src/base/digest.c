#include "base/digest.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

balun_digest balun_digest_of(const void *data, size_t size_bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(data, size_bytes));

  balun_digest digest;
  memcpy(digest.bytes, hash.digest, sizeof digest.bytes);
  return digest;
}
