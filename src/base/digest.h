// A 128-bit hash (XXH3) that tells contents apart. It detects accidents, not forgery.
#ifndef BALUN_BASE_DIGEST_H
#define BALUN_BASE_DIGEST_H

#include <stddef.h>

typedef struct balun_digest {
  unsigned char bytes[16];
} balun_digest;

balun_digest balun_digest_of(const void *data, size_t size_bytes);

#endif
