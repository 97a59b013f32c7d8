#include "conformance/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/interpret/interpret.h"

enum { GUARD_BYTES = 256, GUARD_VALUE = 0xfe };

typedef struct {
  balun_arena arena;
  balun_device *device;
  const int64_t *sizes;
  balun_engine *engine;
  balun_context *context;
  BALUN_LIST(void *) memory;
} rig;

static balun_status upload(rig *r, const void *host, size_t size_bytes, char **out,
                           balun_error *err) {
  void *memory;
  BALUN_TRY(balun_memory_allocate(r->device, size_bytes, &memory, err));
  BALUN_PUSH(&r->arena, r->memory, memory);
  *out = memory;
  return balun_memory_write(r->device, memory, host, size_bytes, err);
}

static double size_of(balun_element x) {
  return hypot(x.re, x.im) + fabs((double)x.integer);
}

static balun_status check_output(const balun_port *port, const unsigned char *guarded,
                                 const void *wanted, double tolerance, balun_error *err) {
  for (size_t i = 0; i < GUARD_BYTES; i++)
    if (guarded[i] != GUARD_VALUE ||
        guarded[GUARD_BYTES + balun_port_bytes(port) + i] != GUARD_VALUE)
      return balun_fail(err, BALUN_FAILED, "%s: wrote outside its memory", port->name);

  int64_t count = balun_shape_elements(&port->shape);
  double energy = 0;
  for (int64_t i = 0; i < count; i++) {
    double size = size_of(balun_element_load(port->dtype, wanted, i));
    energy += isfinite(size) ? size * size : 0;
  }
  double typical = fmax(sqrt(energy / fmax(1, (double)count)), 0.1);

  for (int64_t i = 0; i < count; i++) {
    balun_element got = balun_element_load(port->dtype, guarded + GUARD_BYTES, i);
    balun_element want = balun_element_load(port->dtype, wanted, i);
    bool same =
        (got.re == want.re && got.im == want.im) || (isnan(size_of(got)) && isnan(size_of(want)));
    double error = same ? 0 : hypot(got.re - want.re, got.im - want.im) / (size_of(want) + typical);
    if (got.integer != want.integer || !(error <= tolerance))
      return balun_fail(err, BALUN_FAILED,
                        "%s[%" PRId64 "] is %g%+gi (%" PRId64 "), not %g%+gi (%" PRId64 ")",
                        port->name, i, got.re, got.im, got.integer, want.re, want.im, want.integer);
  }
  return BALUN_OK;
}

static balun_status run_and_check(rig *r, const balun_graph *g, const void *const *inputs,
                                  double tolerance, balun_error *err) {
  BALUN_CATCH(&r->arena, balun_no_memory(err));
  BALUN_TRY(balun_compile(g, r->device, &r->engine, err));
  BALUN_TRY(balun_context_create(r->engine, &r->context, err));
  const balun_engine_info *info = balun_engine_describe(r->engine);
  for (int i = 0; r->sizes && i < info->n_sizes; i++)
    BALUN_TRY(balun_context_set_size(r->context, i, r->sizes[i], err));
  balun_port *outputs =
      balun_duplicate(&r->arena, info->outputs, info->n_outputs * sizeof *outputs);
  for (int i = 0; i < info->n_outputs; i++)
    outputs[i].shape = balun_context_output_shape(r->context, i);

  char *memory;
  for (int i = 0; i < info->n_inputs; i++) {
    BALUN_TRY(upload(r, inputs[i], balun_port_bytes(&info->inputs[i]), &memory, err));
    BALUN_TRY(
        balun_context_bind_input(r->context, i, memory, balun_port_bytes(&info->inputs[i]), err));
  }

  void **wanted = BALUN_NEW(&r->arena, void *, info->n_outputs);
  unsigned char **got = BALUN_NEW(&r->arena, unsigned char *, info->n_outputs);
  for (int i = 0; i < info->n_outputs; i++) {
    size_t size_bytes = balun_port_bytes(&outputs[i]),
           guarded_bytes = size_bytes + 2 * (size_t)GUARD_BYTES;
    wanted[i] = balun_allocate(&r->arena, size_bytes, 1);
    got[i] = memset(balun_allocate(&r->arena, guarded_bytes, 1), GUARD_VALUE, guarded_bytes);
    BALUN_TRY(upload(r, got[i], guarded_bytes, &memory, err));
    BALUN_TRY(balun_context_bind_output(r->context, i, memory + GUARD_BYTES, size_bytes, err));
  }
  BALUN_TRY(balun_context_run(r->context, err));
  BALUN_TRY(balun_context_wait(r->context, err));
  BALUN_TRY(balun_interpret(g, r->sizes, inputs, wanted, err));

  for (int i = 0; i < info->n_outputs; i++) {
    BALUN_TRY(balun_memory_read(r->device, r->memory.items[info->n_inputs + i], got[i],
                                balun_port_bytes(&outputs[i]) + 2 * (size_t)GUARD_BYTES, err));
    BALUN_TRY(check_output(&outputs[i], got[i], wanted[i], tolerance, err));
  }
  return BALUN_OK;
}

balun_status balun_test_compare(const balun_graph *g, balun_device *device, const int64_t *sizes,
                                const void *const *inputs, double tolerance, balun_error *err) {
  rig r = {.device = device, .sizes = sizes};
  balun_status status = run_and_check(&r, g, inputs, tolerance, err);

  balun_context_destroy(r.context);
  balun_engine_destroy(r.engine);
  BALUN_EACH (memory, r.memory)
    balun_memory_free(device, *memory);
  balun_arena_release(&r.arena);
  return status;
}
