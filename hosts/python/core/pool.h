// Device memory for results, recycled so that a steady stream of calls allocates none.
#ifndef BALUN_PYTHON_POOL_H
#define BALUN_PYTHON_POOL_H

#include "core.h"

typedef struct balun_py_block {
  struct balun_py_block *next;
  void *memory;
  size_t capacity;
  bool lent; // another library's streams may still be using it
} balun_py_block;

// Serves one context, so a block can be reused while the run that last wrote it is still queued.
typedef struct balun_py_pool {
  balun_device *device;
  int n_outputs;
  balun_py_block *spare; // the most recently used first
  int n_spare;
  size_t spare_bytes;
} balun_py_pool;

// Returns NULL with an exception set on failure.
balun_py_block *balun_py_pool_take(balun_py_pool *pool, size_t capacity);
void balun_py_pool_give(balun_py_pool *pool, balun_py_block *block);

// Free the spare blocks beyond a modest stock, or all of them. The context must be idle.
void balun_py_pool_trim(balun_py_pool *pool);
void balun_py_pool_clear(balun_py_pool *pool);

#endif
