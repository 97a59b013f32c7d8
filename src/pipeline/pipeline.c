// Building a pipeline. Names go in, and modules that point at shared values come out. Each call
// checks all that it can, so that a fault is reported where it was made.
#include "pipeline/pipeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Opens a call that changes the pipeline. From here on, faults are thrown.
#define EDIT(pipeline, err)                                                \
  BALUN_CATCH(&(pipeline)->arena, balun_pass_on(&(pipeline)->arena, err)); \
  if (atomic_load(&(pipeline)->references) > 1)                            \
  REFUSE(pipeline, "a pipeline cannot change while it has a runner")

#define REFUSE(pipeline, ...) balun_throw(&(pipeline)->arena, BALUN_INVALID, __VA_ARGS__)

balun_status balun_pipeline_create(balun_device *device, balun_pipeline **out, balun_error *err) {
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_pipeline *pipeline = malloc(sizeof *pipeline);
  if (!pipeline)
    return balun_no_memory(err);
  *pipeline = (balun_pipeline){.references = 1, .device = device};
  *out = pipeline;
  return BALUN_OK;
}

void balun_pipeline_destroy(balun_pipeline *pipeline) {
  if (!pipeline || atomic_fetch_sub(&pipeline->references, 1) > 1)
    return;
  BALUN_EACH (member, pipeline->members)
    balun_engine_destroy((*member)->engine);
  balun_arena_release(&pipeline->arena);
  free(pipeline);
}

const balun_module_info *balun_pipeline_module(const balun_pipeline *pipeline, int number) {
  bool exists = number >= 0 && number < pipeline->members.count;
  return exists ? &pipeline->members.items[number]->info : NULL;
}

bool balun_pipeline_spans_devices(const balun_pipeline *pipeline) {
  BALUN_EACH (member, pipeline->members)
    if (balun_member_device(pipeline, *member) != pipeline->device)
      return true;
  return false;
}

// ---- Names

typedef enum direction { INPUT, OUTPUT, EITHER } direction;

typedef struct endpoint {
  balun_member *member;
  int port;
} endpoint;

static balun_member *find(const balun_pipeline *pipeline, const char *name, size_t length) {
  BALUN_EACH (member, pipeline->members)
    if (strncmp((*member)->info.name, name, length) == 0 && !(*member)->info.name[length])
      return *member;
  return NULL;
}

balun_member *balun_pipeline_find(const balun_pipeline *pipeline, const char *name) {
  return find(pipeline, name, strlen(name));
}

balun_port_text balun_member_port_name(const balun_member *member, int port) {
  const char *name = member->info.ports[port].name;
  balun_port_text result;
  snprintf(result.text, sizeof result.text, "%.100s%s%.100s", member->info.name, *name ? "." : "",
           name);
  return result;
}

// Looks among `count` ports by number, or else by name. Gives -1 if there is none.
static int find_port(const balun_port *ports, int first, int count, const char *name) {
  char *end;
  long number = strtol(name, &end, 10);
  if (*name && !*end && number >= 0 && number < count)
    return first + (int)number;

  for (int i = first; i < first + count; i++)
    if (strcmp(ports[i].name, name) == 0)
      return i;
  return -1;
}

static endpoint resolve(balun_pipeline *pipeline, const char *text, direction wanted) {
  size_t length = strcspn(text, ".");
  balun_member *member = find(pipeline, text, length);
  if (!member)
    REFUSE(pipeline, "'%s': there is no module or input '%.*s'", text, (int)length, text);

  const balun_module_info *info = &member->info;
  const char *name = text + length + (text[length] == '.');
  int port = wanted == INPUT ? -1 : find_port(info->ports, info->n_inputs, info->n_outputs, name);
  if (port < 0 && wanted != OUTPUT)
    port = find_port(info->ports, 0, info->n_inputs, name);
  if (port >= 0)
    return (endpoint){member, port};

  balun_text choices = {.arena = &pipeline->arena};
  for (int i = 0; i < info->n_inputs + info->n_outputs; i++)
    if (wanted != (i < info->n_inputs ? OUTPUT : INPUT))
      balun_print(&choices, "%s'%s'", choices.length ? ", " : "",
                  balun_member_port_name(member, i).text);
  static const char *const words[] = {"input port", "output port", "port"};
  REFUSE(pipeline, "there is no %s '%s': '%s' has %s", words[wanted], text, info->name,
         choices.length ? choices.data : "none");
}

// As in "'filter.x' (float32[4, 128])".
static const char *label(balun_pipeline *pipeline, endpoint at) {
  const balun_port *port = &at.member->info.ports[at.port];
  balun_text text = {.arena = &pipeline->arena};
  balun_print(&text, "'%s' (%s[", balun_member_port_name(at.member, at.port).text,
              balun_dtype_name(port->dtype));
  for (int axis = 0; axis < port->shape.rank; axis++)
    balun_print(&text, "%s%" PRId64, axis ? ", " : "", port->shape.dims[axis]);
  balun_print(&text, "])");
  return text.data;
}

// ---- Modules

static size_t checked_size_bytes(balun_pipeline *pipeline, const char *name,
                                 const balun_port *port) {
  const int64_t most_bytes = INT64_C(1) << 40;
  bool sound = port->name && (unsigned)port->dtype < BALUN_DTYPE_COUNT &&
               (unsigned)port->shape.rank <= BALUN_MAX_RANK;
  int64_t size_bytes = sound ? (int64_t)balun_dtype_size(port->dtype) : 0;
  for (int axis = 0; sound && axis < port->shape.rank; axis++)
    sound = port->shape.dims[axis] >= 0 &&
            !__builtin_mul_overflow(size_bytes, port->shape.dims[axis], &size_bytes);

  if (!sound || size_bytes > most_bytes)
    REFUSE(pipeline, "'%s': a port needs a name, a type, and a shape of at most 1 TiB", name);
  return (size_t)size_bytes;
}

static const balun_value *add_value(balun_pipeline *pipeline, balun_value value) {
  value.number = pipeline->values.count;
  const balun_value *kept = balun_duplicate(&pipeline->arena, &value, sizeof value);
  BALUN_PUSH(&pipeline->arena, pipeline->values, kept);
  return kept;
}

static void check_module(balun_pipeline *pipeline, const char *name, const balun_module *module) {
  if (!*name || strchr(name, '.'))
    REFUSE(pipeline, "'%s' cannot be a name: it must not be empty or have a dot", name);
  if (balun_pipeline_find(pipeline, name))
    REFUSE(pipeline, "the name '%s' is taken", name);
  if (pipeline->members.count == BALUN_MAX_MODULES ||
      (unsigned)module->n_inputs > BALUN_MAX_MODULE_PORTS ||
      (unsigned)module->n_outputs > BALUN_MAX_MODULE_PORTS)
    REFUSE(pipeline, "'%s': the limits are %d modules, and %d inputs and outputs for each", name,
           BALUN_MAX_MODULES, BALUN_MAX_MODULE_PORTS);

  for (int i = 0; i < module->n_inputs; i++)
    checked_size_bytes(pipeline, name, &module->inputs[i]);
  for (int i = 0; i < module->n_outputs; i++)
    checked_size_bytes(pipeline, name, &module->outputs[i]);
}

static balun_member *add_member(balun_pipeline *pipeline, const char *name,
                                enum balun_module_kind kind, const balun_module *module) {
  check_module(pipeline, name, module);

  balun_arena *arena = &pipeline->arena;
  int n_inputs = module->n_inputs, n_ports = n_inputs + module->n_outputs;
  balun_port *ports = BALUN_NEW(arena, balun_port, n_ports);
  balun_member *member = BALUN_NEW(arena, balun_member, 1);
  *member = (balun_member){
      .info = {balun_format(arena, "%s", name), kind, .n_inputs = n_inputs,
               .n_outputs = module->n_outputs, .ports = ports},
      .number = pipeline->members.count,
      .values = BALUN_NEW(arena, const balun_value *, n_ports),
      .function = module->function,
      .user = module->user,
  };

  for (int i = 0; i < n_ports; i++) {
    ports[i] = i < n_inputs ? module->inputs[i] : module->outputs[i - n_inputs];
    ports[i].name = balun_format(arena, "%s", ports[i].name);
    memset(ports[i].sizes, -1, sizeof ports[i].sizes);
  }
  for (int i = n_inputs; i < n_ports; i++) {
    size_t size_bytes = checked_size_bytes(pipeline, name, &ports[i]);
    member->values[i] =
        add_value(pipeline, (balun_value){.size_bytes = size_bytes, .producer = member, .port = i});
  }
  BALUN_PUSH(arena, pipeline->members, member);
  return member;
}

balun_status balun_pipeline_add_input(balun_pipeline *pipeline, const char *name, balun_dtype dtype,
                                      balun_shape shape, balun_place place, balun_error *err) {
  EDIT(pipeline, err);
  if ((unsigned)place > BALUN_BY_ADDRESS)
    REFUSE(pipeline, "input '%s': there is no place %d", name, place);

  balun_port port = {.name = "", .dtype = dtype, .shape = shape};
  balun_module module = {.n_outputs = 1, .outputs = &port};
  add_member(pipeline, name, BALUN_MODULE_INPUT, &module)->info.place = place;
  return BALUN_OK;
}

balun_status balun_pipeline_add_output(balun_pipeline *pipeline, const char *name, const char *port,
                                       balun_place place, balun_error *err) {
  EDIT(pipeline, err);
  if ((unsigned)place > BALUN_ON_DEVICE)
    REFUSE(pipeline, "output '%s' must be on the host or on the device", name);

  endpoint from = resolve(pipeline, port, OUTPUT);
  balun_port own = from.member->info.ports[from.port];
  own.name = "";
  balun_module module = {.n_inputs = 1, .inputs = &own};
  balun_member *member = add_member(pipeline, name, BALUN_MODULE_OUTPUT, &module);
  member->info.place = place;
  member->values[0] = from.member->values[from.port];
  return BALUN_OK;
}

balun_status balun_pipeline_add_engine(balun_pipeline *pipeline, const char *name,
                                       balun_engine *engine, balun_error *err) {
  EDIT(pipeline, err);
  const balun_engine_info *info = &engine->info;
  balun_module module = {.n_inputs = info->n_inputs,
                         .n_outputs = info->n_outputs,
                         .inputs = info->inputs,
                         .outputs = info->outputs};
  add_member(pipeline, name, BALUN_MODULE_ENGINE, &module)->engine = engine;
  atomic_fetch_add(&engine->references, 1);
  return BALUN_OK;
}

balun_status balun_pipeline_add_module(balun_pipeline *pipeline, const char *name,
                                       const balun_module *module, balun_error *err) {
  EDIT(pipeline, err);
  add_member(pipeline, name, module->launches ? BALUN_MODULE_LAUNCHER : BALUN_MODULE_CALLBACK,
             module);
  return BALUN_OK;
}

balun_status balun_pipeline_bind(balun_pipeline *pipeline, const char *name,
                                 balun_module_function *function, void *user, balun_error *err) {
  EDIT(pipeline, err);
  balun_member *member = balun_pipeline_find(pipeline, name);
  if (!member || member->info.kind < BALUN_MODULE_CALLBACK)
    REFUSE(pipeline, "there is no module '%s' that takes a function", name);
  member->function = function;
  member->user = user;
  return BALUN_OK;
}

// ---- Edges

static void check_edge(balun_pipeline *pipeline, endpoint from, endpoint to) {
  const balun_value *present = to.member->values[to.port];
  if (present)
    REFUSE(pipeline, "'%s' is already connected, to '%s'",
           balun_member_port_name(to.member, to.port).text,
           balun_member_port_name(present->producer, present->port).text);

  const balun_port *a = &from.member->info.ports[from.port], *b = &to.member->info.ports[to.port];
  if (a->dtype != b->dtype || a->shape.rank != b->shape.rank ||
      memcmp(a->shape.dims, b->shape.dims, (size_t)a->shape.rank * sizeof *a->shape.dims) != 0)
    REFUSE(pipeline, "cannot connect %s to %s", label(pipeline, from), label(pipeline, to));
}

static bool depends_on(const balun_member *member, const balun_member *other, bool *seen) {
  if (member == other)
    return true;
  if (!member || seen[member->number])
    return false;

  seen[member->number] = true;
  for (int i = 0; i < member->info.n_inputs; i++)
    if (depends_on(balun_member_source(member, i), other, seen))
      return true;
  return false;
}

balun_status balun_pipeline_connect(balun_pipeline *pipeline, const char *from, const char *to,
                                    balun_error *err) {
  EDIT(pipeline, err);
  endpoint source = resolve(pipeline, from, OUTPUT), sink = resolve(pipeline, to, INPUT);
  check_edge(pipeline, source, sink);

  bool seen[BALUN_MAX_MODULES] = {0};
  if (depends_on(source.member, sink.member, seen))
    REFUSE(pipeline, "connecting '%s' to '%s' makes a cycle: feed it back to the next slot instead",
           from, to);
  sink.member->values[sink.port] = source.member->values[source.port];
  return BALUN_OK;
}

balun_status balun_pipeline_feed_back(balun_pipeline *pipeline, const char *from, const char *to,
                                      const void *initial, size_t initial_bytes, balun_error *err) {
  EDIT(pipeline, err);
  endpoint source = resolve(pipeline, from, OUTPUT), sink = resolve(pipeline, to, INPUT);
  check_edge(pipeline, source, sink);

  const balun_value *next = source.member->values[source.port];
  if (initial && initial_bytes != next->size_bytes)
    REFUSE(pipeline, "%s needs an initial value of %zu bytes, got %zu", label(pipeline, sink),
           next->size_bytes, initial_bytes);

  balun_value state = *next;
  state.next = next;
  state.initial = initial ? balun_duplicate(&pipeline->arena, initial, initial_bytes) : NULL;
  sink.member->values[sink.port] = add_value(pipeline, state);
  return BALUN_OK;
}

balun_status balun_pipeline_tap(balun_pipeline *pipeline, const char *port, const char *path,
                                balun_error *err) {
  EDIT(pipeline, err);
  endpoint at = resolve(pipeline, port, EITHER);
  BALUN_EACH (tap, pipeline->taps)
    if (strcmp(tap->path, path) == 0)
      REFUSE(pipeline, "cannot tap '%s': another tap writes to %s", port, path);

  const char *kept = balun_format(&pipeline->arena, "%s", path);
  BALUN_PUSH(&pipeline->arena, pipeline->taps, (balun_tap){at.member, at.port, kept});
  return BALUN_OK;
}
