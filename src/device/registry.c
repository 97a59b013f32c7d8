// The back ends that this process has: the built-in ones, those of $BALUN_PLUGINS, and those that
// were added by a call. A plugin of the environment's that does not load is kept with its reason.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "device/device.h"

enum { LONGEST_NAME = 15, MOST_BROKEN_PLUGINS = 8 };

static balun_mutex lock;
static const balun_backend *known[BALUN_MAX_BACKENDS] = {&balun_cuda_backend, &balun_hip_backend,
                                                         &balun_level_zero_backend,
                                                         &balun_opencl_backend, &balun_cpu_backend};

static balun_backend_info broken[MOST_BROKEN_PLUGINS];
static int n_broken;

static bool has_good_name(const balun_backend *b) {
  size_t length = b->name ? strspn(b->name, "abcdefghijklmnopqrstuvwxyz0123456789-") : 0;
  return length > 0 && length <= LONGEST_NAME && !b->name[length];
}

static bool is_complete(const balun_backend *b) {
  bool has_basics = b->source_extension && b->binding_alignment && b->count && b->describe &&
                    b->allocate && b->release && b->allocate_host && b->release_host && b->copy &&
                    b->fill && b->name_compiler && b->compile && b->load && b->unload &&
                    b->launch && b->create_queue && b->destroy_queue;
  bool has_events = b->create_event && b->destroy_event && b->record_event && b->await_event &&
                    b->wait_for_event && b->event_done && b->elapsed;
  return has_basics && (has_events || !b->wait_for_queue) &&
         (!b->record || (b->forget && b->replay)) && (!b->pin || b->unpin);
}

static balun_status append(const balun_backend *backend, balun_error *err) {
  for (int i = 0; i < BALUN_MAX_BACKENDS; i++) {
    if (!known[i])
      known[i] = backend;
    if (known[i] == backend)
      return BALUN_OK;
    if (strcmp(known[i]->name, backend->name) == 0)
      return balun_fail(err, BALUN_INVALID, "there is a back end '%s' already", backend->name);
  }
  return balun_fail(err, BALUN_UNSUPPORTED, "there can be at most %d back ends",
                    BALUN_MAX_BACKENDS);
}

balun_status balun_backend_add(const balun_backend *backend, balun_error *err) {
  if (backend->version != BALUN_BACKEND_VERSION)
    return balun_fail(err, BALUN_UNSUPPORTED,
                      "the back end is for version %d of the interface, and this is version %d",
                      backend->version, BALUN_BACKEND_VERSION);
  if (!has_good_name(backend))
    return balun_fail(err, BALUN_INVALID,
                      "a back end's name has 1 to %d lower-case letters, digits and hyphens",
                      LONGEST_NAME);
  if (backend->kind != BALUN_DEVICE_PLUGIN || !is_complete(backend))
    return balun_fail(err, BALUN_INVALID,
                      "back end '%s' needs the kind BALUN_DEVICE_PLUGIN, and every field that is "
                      "not optional",
                      backend->name);

  balun_lock(&lock);
  balun_status status = append(backend, err);
  balun_unlock(&lock);
  return status;
}

balun_status balun_backend_load(const char *path, balun_error *err) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return balun_fail(err, BALUN_UNAVAILABLE, "cannot load the plugin: %s", dlerror());

  const balun_backend *backend = dlsym(library, "balun_plugin");
  balun_status status =
      backend ? balun_backend_add(backend, err)
              : balun_fail(err, BALUN_INVALID, "%s is no plugin: it lacks balun_plugin", path);
  if (status != BALUN_OK)
    dlclose(library);
  return status;
}

static void load_plugins(void) {
  const char *setting = balun_read_settings().plugins;
  char *paths = setting ? strdup(setting) : NULL;

  for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
    balun_backend_info info = {0};
    if (!*path || balun_backend_load(path, &info.absence) == BALUN_OK ||
        n_broken == MOST_BROKEN_PLUGINS)
      continue;
    snprintf(info.name, sizeof info.name, "%s", path);
    broken[n_broken++] = info;
  }
  free(paths);
}

int balun_backends(const balun_backend *backends[BALUN_MAX_BACKENDS]) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_plugins);

  int count = 0;
  balun_lock(&lock);
  for (; count < BALUN_MAX_BACKENDS && known[count]; count++)
    backends[count] = known[count];
  balun_unlock(&lock);
  return count;
}

const char *balun_plugin_trouble(const char *name) {
  for (int i = 0; i < n_broken; i++)
    if (*name && strstr(broken[i].name, name))
      return broken[i].absence.message;
  return NULL;
}

// A back end whose devices all fail to be described has none, for the last one's reason.
static balun_backend_info survey(const balun_backend *backend) {
  balun_backend_info info = {.untried = backend->untried};
  snprintf(info.name, sizeof info.name, "%s", backend->name);

  int count = 0;
  if (backend->count(&count, &info.absence) != BALUN_OK)
    return info;
  for (int ordinal = 0; ordinal < count; ordinal++) {
    balun_device device;
    info.n_devices += balun_device_look_at(backend, ordinal, &device, &info.absence) == BALUN_OK;
  }
  return info;
}

int balun_backend_list(int capacity, balun_backend_info *infos) {
  const balun_backend *backends[BALUN_MAX_BACKENDS];
  int count = balun_backends(backends);
  for (int i = 0; i < balun_min(count + n_broken, capacity); i++)
    infos[i] = i < count ? survey(backends[i]) : broken[i - count];
  return count + n_broken;
}
