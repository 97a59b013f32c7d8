#include "support/scarcity.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/digest.h"
#include "base/numbers.h"

enum { MOST_ALLOCATIONS = 1 << 14, CALLERS = 8, NONE = INT32_MAX };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
  bool is_on, is_thorough, stays_exhausted;
  int n_passed, doomed; // allocations so far, and the number of the one to fail
  const jmp_buf *last_handler;
  const void *places[1 << 13];   // that have allocated from an arena
  bool is_new[MOST_ALLOCATIONS]; // its callers were not those of any allocation before
} now;

static atomic_llong mapped_bytes;
bool balun_test_hollow_kernels;

static bool has_new_callers(void) {
  static bool seen[1 << 22];
  void *callers[CALLERS] = {0};
  backtrace(callers, CALLERS);
  balun_digest digest = balun_digest_of((const void *)callers, sizeof callers);
  uint32_t key;
  memcpy(&key, &digest, sizeof key);

  bool is_new = !seen[key % sizeof seen];
  seen[key % sizeof seen] = true;
  return is_new;
}

static bool fails(void) {
  pthread_mutex_lock(&lock);
  int number = now.is_on ? now.n_passed++ : -1;
  bool is_doomed = now.is_on && (now.stays_exhausted ? number >= now.doomed : number == now.doomed);
  if (now.is_on && now.doomed == NONE && number < MOST_ALLOCATIONS)
    now.is_new[number] = has_new_callers();
  now.last_handler = NULL;
  pthread_mutex_unlock(&lock);

  if (is_doomed)
    errno = ENOMEM;
  return is_doomed;
}

static void may_throw(balun_arena *arena, const void *place) {
  while (arena->parent)
    arena = arena->parent;
  assert_non_null(arena->handler);

  const void **seen = &now.places[(uintptr_t)place % BALUN_COUNT(now.places)];
  if (arena->handler == now.last_handler && (!now.is_thorough || *seen))
    return;
  *seen = place;
  if (fails())
    balun_throw(arena, BALUN_NO_MEMORY, "out of memory");
  now.last_handler = arena->handler;
}

// ---- What the linker puts in the way

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names
#define WRAPPER(type, name, ...)   \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

WRAPPER(void *, malloc, size_t size_bytes) {
  return fails() ? NULL : __real_malloc(size_bytes);
}

WRAPPER(void *, calloc, size_t count, size_t item_bytes) {
  return fails() ? NULL : __real_calloc(count, item_bytes);
}

WRAPPER(void *, realloc, void *memory, size_t size_bytes) {
  return fails() ? NULL : __real_realloc(memory, size_bytes);
}

WRAPPER(int, posix_memalign, void **out, size_t alignment, size_t size_bytes) {
  return fails() ? ENOMEM : __real_posix_memalign(out, alignment, size_bytes);
}

WRAPPER(char *, strndup, const char *text, size_t length) {
  return fails() ? NULL : __real_strndup(text, length);
}

WRAPPER(FILE *, open_memstream, char **text, size_t *length) {
  return fails() ? NULL : __real_open_memstream(text, length);
}

WRAPPER(locale_t, newlocale, int categories, const char *name, locale_t base) {
  return fails() ? NULL : __real_newlocale(categories, name, base);
}

WRAPPER(int, memfd_create, const char *name, unsigned flags) {
  return fails() ? -1 : __real_memfd_create(name, flags);
}

WRAPPER(void *, mmap, void *place, size_t size_bytes, int access, int flags, int file, off_t at) {
  if (fails())
    return MAP_FAILED;
  mapped_bytes += flags & MAP_FIXED ? 0 : (int64_t)size_bytes;
  return __real_mmap(place, size_bytes, access, flags, file, at);
}

WRAPPER(int, munmap, void *place, size_t size_bytes) {
  mapped_bytes -= (int64_t)size_bytes;
  return __real_munmap(place, size_bytes);
}

WRAPPER(int, pthread_create, pthread_t *out, const pthread_attr_t *how, void *(*task)(void *),
        void *user) {
  return fails() ? EAGAIN : __real_pthread_create(out, how, task, user);
}

WRAPPER(void *, balun_allocate, balun_arena *arena, size_t count, size_t item_bytes) {
  may_throw(arena, __builtin_return_address(0));
  return __real_balun_allocate(arena, count, item_bytes);
}

WRAPPER(void *, balun_duplicate, balun_arena *arena, const void *data, size_t size_bytes) {
  may_throw(arena, __builtin_return_address(0));
  return __real_balun_duplicate(arena, data, size_bytes);
}

WRAPPER(void *, balun_grow, balun_arena *arena, void *items, int count, int *capacity,
        size_t item_bytes) {
  if (count >= *capacity)
    may_throw(arena, __builtin_return_address(0));
  return __real_balun_grow(arena, items, count, capacity, item_bytes);
}

char *__wrap_balun_format(balun_arena *arena, const char *format, ...) {
  may_throw(arena, __builtin_return_address(0));
  va_list arguments;
  va_start(arguments, format);
  size_t size_bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);

  char *text = __real_balun_allocate(arena, size_bytes, 1);
  va_start(arguments, format);
  vsnprintf(text, size_bytes, format, arguments);
  va_end(arguments);
  return text;
}

// ---- Kernels. Each source is compiled once, in the life in which nothing fails.

static struct {
  balun_digest source;
  void *code;
  size_t code_bytes;
} compiled[256];

WRAPPER(balun_status, balun_cpu_compile, void *device, const char *target,
        const balun_source *source, void **code, size_t *code_bytes, balun_error *err) {
  balun_digest digest = balun_digest_of(source->text, strlen(source->text));
  pthread_mutex_lock(&lock);
  __auto_type entry = compiled;
  while (entry->code_bytes && memcmp(&entry->source, &digest, sizeof digest) != 0)
    entry++;
  bool is_new = !entry->code_bytes;
  if (is_new)
    *entry = (__typeof__(*entry)){digest, "", 1};
  pthread_mutex_unlock(&lock);

  assert_false(is_new && now.is_on); // else a failure that went unreported has changed a kernel
  if (is_new && !balun_test_hollow_kernels)
    assert_ok(
        __real_balun_cpu_compile(device, target, source, &entry->code, &entry->code_bytes, ERR));

  if (!(*code = __wrap_malloc(entry->code_bytes)))
    return balun_no_memory(err);
  memcpy(*code, entry->code, *code_bytes = entry->code_bytes);
  return BALUN_OK;
}

static void do_nothing(void *const *pointers, const int32_t *scalars, int32_t first, int32_t end,
                       void *local) {
  (void)pointers, (void)scalars, (void)first, (void)end, (void)local;
}

WRAPPER(balun_status, balun_cpu_load, void *device, const balun_source *source, const void *code,
        size_t code_bytes, balun_executable *out, balun_error *err) {
  if (code_bytes > 1)
    return __real_balun_cpu_load(device, source, code, code_bytes, out, err);
  out->function = (void *)do_nothing;
  return BALUN_OK;
}

WRAPPER(void, balun_cpu_unload, void *device, const balun_executable *executable) {
  if (executable->module)
    __real_balun_cpu_unload(device, executable);
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

// ---- Lives

static int count_open_files(void) {
  int count = 0;
  for (int file = 0; file < 64; file++)
    count += fcntl(file, F_GETFD) >= 0;
  return count;
}

static void live_without(const char *name, balun_test_life *life, int doomed) {
  int n_files = count_open_files();
  int64_t mapped_before = mapped_bytes;
  memset(now.places, 0, sizeof now.places);
  now.n_passed = 0;
  now.doomed = doomed;
  now.last_handler = NULL;
  *ERR = (balun_error){0};

  now.is_on = true;
  balun_status status = life();
  now.is_on = false;

  bool tells_why = status == BALUN_NO_MEMORY || strstr(ERR->message, strerror(EAGAIN));
  if (status != BALUN_OK && (now.n_passed <= doomed || !tells_why || ERR->status != status))
    fail_msg("%s, without allocation %d: status %d: %s", name, doomed, status, ERR->message);
  if (count_open_files() != n_files || mapped_bytes != mapped_before)
    fail_msg("%s, without allocation %d: a file or a mapping is left", name, doomed);
}

void balun_test_starve(const char *name, balun_test_life *life) {
  now.is_on = false;
  now.is_thorough = getenv("BALUN_TEST_THOROUGHLY");
  assert_ok(life());
  live_without(name, life, NONE);
  int count = now.n_passed, n_failed = 0;
  assert_in_range(count, 1, MOST_ALLOCATIONS);

  for (int pass = 0; pass <= now.is_thorough; pass++) {
    now.stays_exhausted = pass;
    for (int doomed = 0; doomed < count; doomed++) {
      if (now.is_thorough || now.is_new[doomed]) {
        live_without(name, life, doomed);
        n_failed++;
      }
    }
  }
  print_message("%s: %d allocations, and %d lives with a failure\n", name, count, n_failed);
}
