// A list of spare blocks. The hard case is a block that went out through DLPack on a GPU: the
// consumer lets go when its tensor dies, while kernels that read it may still be queued, on streams
// that we were never told of or that no longer exist. Only a wait for the whole device proves such
// a block free, so a few are left to gather and then share one wait.
#include "pool.h"

#define STOCK_BYTES ((size_t)64 << 20)
#define STOCK_PER_OUTPUT 3 // whatever their size: the last result, the next one and one to spare
#define LENT_PER_WAIT 16

static balun_py_block *unlink_block(balun_py_pool *pool, balun_py_block **link) {
  balun_py_block *block = *link;
  *link = block->next;
  pool->n_spare--;
  pool->spare_bytes -= block->capacity;
  return block;
}

static balun_py_block *take_spare(balun_py_pool *pool, size_t capacity) {
  for (balun_py_block **link = &pool->spare; *link; link = &(*link)->next)
    if ((*link)->capacity == capacity && !(*link)->lent)
      return unlink_block(pool, link);
  return NULL;
}

static bool is_too_much(const balun_py_pool *pool, int count, size_t size_bytes) {
  return size_bytes > STOCK_BYTES && count > STOCK_PER_OUTPUT * pool->n_outputs;
}

static bool should_reclaim(const balun_py_pool *pool, size_t capacity) {
  size_t count = 0;
  for (const balun_py_block *block = pool->spare; block; block = block->next)
    count += block->lent && block->capacity == capacity;
  return count >= LENT_PER_WAIT || (count > 0 && pool->spare_bytes >= STOCK_BYTES / 2);
}

// Blocks that come back during the wait are not covered by it, so the list is set aside meanwhile.
static void reclaim_lent(balun_py_pool *pool) {
  balun_py_pool aside = {.device = pool->device};
  while (pool->spare)
    balun_py_pool_give(&aside, unlink_block(pool, &pool->spare));

  PyThreadState *thread = PyEval_SaveThread();
  bool idle = balun_device_wait(aside.device, NULL) == BALUN_OK;
  PyEval_RestoreThread(thread);

  while (aside.spare) {
    balun_py_block *block = unlink_block(&aside, &aside.spare);
    block->lent &= !idle;
    balun_py_pool_give(pool, block);
  }
}

static balun_py_block *allocate_block(balun_device *device, size_t capacity) {
  balun_py_block *block = PyMem_Calloc(1, sizeof *block);
  if (!block) {
    PyErr_NoMemory();
    return NULL;
  }

  balun_error err;
  block->capacity = capacity;
  if (balun_memory_allocate(device, capacity ? capacity : 1, &block->memory, &err) != BALUN_OK) {
    PyMem_Free(block);
    return balun_py_raise(&err);
  }
  return block;
}

static void free_blocks(balun_device *device, balun_py_block *block) {
  while (block) {
    balun_py_block *next = block->next;
    if (block->lent)
      balun_device_wait(device, NULL);
    balun_memory_free(device, block->memory);
    PyMem_Free(block);
    block = next;
  }
}

balun_py_block *balun_py_pool_take(balun_py_pool *pool, size_t capacity) {
  balun_py_block *block = take_spare(pool, capacity);
  if (!block && should_reclaim(pool, capacity)) {
    reclaim_lent(pool);
    block = take_spare(pool, capacity);
  }
  return block ? block : allocate_block(pool->device, capacity);
}

void balun_py_pool_give(balun_py_pool *pool, balun_py_block *block) {
  block->next = pool->spare;
  pool->spare = block;
  pool->n_spare++;
  pool->spare_bytes += block->capacity;
}

void balun_py_pool_trim(balun_py_pool *pool) {
  if (!is_too_much(pool, pool->n_spare, pool->spare_bytes))
    return;

  balun_py_block **rest = &pool->spare;
  pool->n_spare = 0;
  pool->spare_bytes = 0;
  while (*rest && !is_too_much(pool, pool->n_spare + 1, pool->spare_bytes + (*rest)->capacity)) {
    pool->n_spare++;
    pool->spare_bytes += (*rest)->capacity;
    rest = &(*rest)->next;
  }
  free_blocks(pool->device, *rest);
  *rest = NULL;
}

void balun_py_pool_clear(balun_py_pool *pool) {
  free_blocks(pool->device, pool->spare);
  *pool = (balun_py_pool){.device = pool->device, .n_outputs = pool->n_outputs};
}
