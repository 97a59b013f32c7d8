// Drivers that a fork has left behind. A driver's threads and its hold on the hardware stay with
// the process that started it, so in a child its calls would fail obscurely or wait for ever.
// There, its devices get a table of functions that refuse all work and free nothing.
#include "base/fork.h"
#include "device/device.h"

typedef struct driver {
  const balun_backend *backend;
  unsigned n_forks; // when it was started
  balun_backend stand_in;
} driver;

static balun_mutex lock;
static driver drivers[BALUN_MAX_BACKENDS];

static balun_status refuse(balun_error *err) {
  return balun_fail(err, BALUN_LOST,
                    "this device's driver was started before a fork, and works only in the parent. "
                    "Fork before using or listing devices, or start the process afresh, as "
                    "Python's 'spawn' does");
}

// ---- The stand-in, with a function for each signature

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-non-const-parameter): the table fixes the signatures

static balun_status allocate(void *device, size_t size_bytes, void **out, balun_error *err) {
  return refuse(err);
}

static balun_status copy(void *device, void *queue, void *to, const void *from, size_t size_bytes,
                         balun_error *err) {
  return refuse(err);
}

static balun_status fill(void *device, void *queue, void *memory, uint8_t value, size_t size_bytes,
                         balun_error *err) {
  return refuse(err);
}

static balun_status launch(void *device, void *queue, const balun_kernel_call *call,
                           balun_error *err) {
  return refuse(err);
}

static balun_status compile(void *device, const char *target, const balun_source *source,
                            void **code, size_t *code_bytes, balun_error *err) {
  return refuse(err);
}

static balun_status load(void *device, const balun_source *source, const void *code,
                         size_t code_bytes, balun_executable *out, balun_error *err) {
  return refuse(err);
}

static balun_status create_event(void *device, bool timed, void **out, balun_error *err) {
  return refuse(err);
}

static balun_status wait_for(void *device, void *object, balun_error *err) {
  return refuse(err);
}

static balun_status queue_up(void *device, void *queue, void *object, balun_error *err) {
  return refuse(err);
}

static balun_status record(void *device, void *queue, int n_calls, const balun_kernel_call *calls,
                           void **out, balun_error *err) {
  return refuse(err);
}

static balun_status elapsed(void *device, void *start, void *end, double *us, balun_error *err) {
  return refuse(err);
}

static bool is_done(void *device, void *object) {
  return true;
}

static void leave(void *device, void *object) {}
static void leave_loaded(void *device, const balun_executable *executable) {}

// NOLINTEND(readability-non-const-parameter)
#pragma GCC diagnostic pop

// What is missing here is optional, or comes after balun_device_require_hardware.
static balun_backend stand_in_for(const balun_backend *b) {
  return (balun_backend){
      .version = b->version,
      .name = b->name,
      .kind = b->kind,
      .source_extension = b->source_extension,
      .binding_alignment = b->binding_alignment,
      .native_memory = b->native_memory,
      .name_compiler = b->name_compiler,

      .allocate = allocate,
      .release = leave,
      .allocate_host = allocate,
      .release_host = leave,
      .copy = copy,
      .fill = fill,
      .compile = compile,
      .load = load,
      .unload = leave_loaded,
      .launch = launch,

      .destroy_queue = leave,
      .wait_for_queue = wait_for,
      .queue_done = is_done,
      .create_event = create_event,
      .destroy_event = leave,
      .record_event = queue_up,
      .await_event = queue_up,
      .wait_for_event = wait_for,
      .event_done = is_done,
      .elapsed = elapsed,

      .record = b->record ? record : NULL,
      .forget = leave,
      .replay = queue_up,
  };
}

// ---- Which drivers have been started

// The back end's entry, or else a free one.
static driver *find(const balun_backend *backend) {
  driver *d = drivers;
  while (d->backend && d->backend != backend)
    d++;
  return d;
}

balun_status balun_claim_driver(const balun_backend *backend, balun_error *err) {
  if (!backend->wait_for_queue)
    return BALUN_OK;

  balun_lock(&lock);
  driver *d = find(backend);
  if (!d->backend)
    *d = (driver){backend, balun_count_forks(), stand_in_for(backend)};
  balun_unlock(&lock);
  return d->n_forks == balun_count_forks() ? BALUN_OK : refuse(err);
}

void balun_device_inherit(balun_device *device) {
  if (device->is_inherited || device->info.compile_only || balun_is_synchronous(device))
    return;
  device->backend = &find(device->backend)->stand_in;
  device->is_inherited = true;
}

balun_status balun_refuse_if_inherited(const balun_device *device, balun_error *err) {
  return device->is_inherited ? refuse(err) : BALUN_OK;
}
