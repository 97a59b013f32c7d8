// Modules: reading their texts, their variables on the device, and what their kernels report.
#include "ptx_module/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

// ---- Reading

static void file_first(balun_ptx_module *m, balun_table *table, const char *name, void *item) {
  void **slot = balun_table_slot(&m->arena, table, name, strlen(name));
  *slot = *slot ? *slot : item;
}

static void list_kernel(balun_ptx_module *m, balun_ptx_kernel *kernel,
                        const balun_ptx_function *f) {
  balun_ptx_parameter *parameters = BALUN_NEW(&m->arena, balun_ptx_parameter, f->parameters.count);
  for (int i = 0; i < f->parameters.count; i++)
    parameters[i] = (balun_ptx_parameter){f->parameters.items[i]->offset_bytes,
                                          f->parameters.items[i]->size_bytes};

  const balun_target *target = &m->device->target;
  int64_t most = f->max_threads ? f->max_threads : BALUN_PTX_MAX_THREADS;
  most = balun_min(most, target->lanes_are_threads ? target->max_group_lanes : most);
  kernel->module = m;
  kernel->function = f;
  kernel->info =
      (balun_ptx_kernel_info){f->name, f->parameters.count, parameters, f->parameter_bytes,
                              .max_threads = (int)balun_min(most, BALUN_PTX_MAX_THREADS)};
  file_first(m, &m->kernels_by_name, f->name, kernel);
}

static balun_status read_texts(balun_ptx_module *m, int n_texts, const balun_ptx_text *texts,
                               balun_error *err) {
  BALUN_CATCH(&m->arena, balun_pass_on(&m->arena, err));
  for (int i = 0; i < n_texts; i++)
    balun_ptx_read(&m->arena, &m->program, &texts[i]);

  m->kernels = BALUN_NEW(&m->arena, balun_ptx_kernel, m->program.kernels.count);
  for (int i = 0; i < m->program.kernels.count; i++)
    list_kernel(m, &m->kernels[i], m->program.kernels.items[i]);
  BALUN_EACH (v, m->program.variables) {
    int64_t number;
    const char *name = (*v)->name;
    const balun_ptx_symbol *linked = balun_ptx_look_up((*v)->scope, name, strlen(name), &number);
    file_first(m, &m->variables_by_name, name, (void *)((*v)->is_weak && linked ? linked : *v));
  }
  return BALUN_OK;
}

// ---- Variables

// The address of a function stays 0: no kernel that calls through one is translated.
static void relocate(balun_ptx_symbol *v, uint64_t module_address) {
  BALUN_EACH (r, v->relocations) {
    int64_t number;
    const balun_ptx_symbol *target = balun_ptx_look_up(v->scope, r->name, strlen(r->name), &number);
    if (target && target->storage == BALUN_PTX_IN_MODULE) {
      uint64_t address = (module_address + target->offset_bytes + r->addend) >> r->shift;
      memcpy(v->initial.items + r->offset_bytes, &address, r->size_bytes);
    }
  }
}

static balun_status fill_variables(balun_ptx_module *m, balun_queue *queue, balun_error *err) {
  BALUN_TRY(balun_queue_fill(queue, m->memory, 0, balun_ptx_output_start(&m->program), err));
  BALUN_EACH (item, m->program.variables) {
    balun_ptx_symbol *v = *item;
    relocate(v, (uintptr_t)m->memory);
    if (v->initial.count)
      BALUN_TRY(balun_queue_copy(queue, m->memory + v->offset_bytes, v->initial.items,
                                 (size_t)v->initial.count, err));
  }
  return balun_queue_wait(queue, err);
}

static balun_status place_variables(balun_ptx_module *m, balun_error *err) {
  size_t size_bytes = balun_ptx_output_start(&m->program);
  size_bytes += m->program.prints ? BALUN_PTX_OUTPUT_BYTES : 0;
  BALUN_TRY(balun_memory_allocate(m->device, size_bytes, (void **)&m->memory, err));

  balun_queue *queue;
  BALUN_TRY(balun_queue_create(m->device, &queue, err));
  balun_status status = fill_variables(m, queue, err);
  balun_queue_destroy(queue);
  return status;
}

balun_status balun_ptx_module_variable(balun_ptx_module *module, const char *name, void **memory,
                                       size_t *size_bytes, balun_error *err) {
  const balun_ptx_symbol *v = balun_table_find(&module->variables_by_name, name, strlen(name));
  if (!v || v->storage != BALUN_PTX_IN_MODULE)
    return balun_fail(err, BALUN_INVALID, "the module has no variable '%s'", name);
  *memory = module->memory + v->offset_bytes;
  if (size_bytes)
    *size_bytes = v->size_bytes;
  return BALUN_OK;
}

// ---- The module

balun_status balun_ptx_module_create(balun_device *device, int n_texts, const balun_ptx_text *texts,
                                     balun_ptx_module **out, balun_error *err) {
  if (n_texts < 1)
    return balun_fail(err, BALUN_INVALID, "a module needs at least one text, and got %d", n_texts);
  balun_ptx_module *m = malloc(sizeof *m);
  if (!m)
    return balun_no_memory(err);
  *m = (balun_ptx_module){.device = device};

  balun_status status = read_texts(m, n_texts, texts, err);
  if (status == BALUN_OK && !device->info.compile_only)
    status = place_variables(m, err);
  if (status != BALUN_OK) {
    balun_ptx_module_destroy(m);
    return status;
  }
  *out = m;
  return BALUN_OK;
}

void balun_ptx_module_destroy(balun_ptx_module *module) {
  if (!module)
    return;
  for (int i = 0; module->kernels && i < module->program.kernels.count; i++) {
    for (balun_ptx_variant *v = module->kernels[i].variants, *next; v; v = next) {
      next = v->next;
      balun_executable_destroy(v->executable);
      free(v);
    }
  }
  balun_memory_free(module->device, module->memory);
  balun_arena_release(&module->arena);
  free(module);
}

balun_ptx_kernel *balun_ptx_module_kernel_at(balun_ptx_module *module, int number) {
  return number >= 0 && number < module->program.kernels.count ? &module->kernels[number] : NULL;
}

balun_ptx_kernel *balun_ptx_module_kernel(balun_ptx_module *module, const char *name) {
  return balun_table_find(&module->kernels_by_name, name, strlen(name));
}

// ---- Reports

static balun_status pass_output(balun_ptx_module *m, size_t total_bytes,
                                balun_ptx_output_handler *handler, void *user, balun_error *err) {
  static const char warning[] = "[printf: more than 1 MiB between two waits; the rest is lost]\n";
  size_t end = (size_t)balun_min((int64_t)total_bytes, BALUN_PTX_OUTPUT_BYTES);
  char *records = malloc(end);
  if (!records)
    return balun_no_memory(err);

  const char *output = m->memory + balun_ptx_output_start(&m->program);
  balun_status status = balun_memory_read(m->device, output, records, end, err);
  uint32_t size_bytes;
  for (size_t at = 0; status == BALUN_OK && at + sizeof size_bytes < end; at += size_bytes) {
    memcpy(&size_bytes, records + at, sizeof size_bytes);
    if (size_bytes <= sizeof size_bytes || size_bytes > end - at)
      break;
    if (!balun_ptx_format_record(records + at + sizeof size_bytes, size_bytes - sizeof size_bytes,
                                 handler, user))
      status = balun_no_memory(err);
  }

  if (total_bytes > end)
    handler(warning, strlen(warning), user);
  free(records);
  return status;
}

// A copy of the string that a variable starts as, or NULL.
static char *string_at(const balun_ptx_module *m, size_t offset_bytes) {
  BALUN_EACH (item, m->program.variables) {
    const balun_ptx_symbol *v = *item;
    if (v->offset_bytes == offset_bytes && v->initial.count)
      return strndup((const char *)v->initial.items, (size_t)v->initial.count);
  }
  return NULL;
}

static balun_status describe_trap(const balun_ptx_module *m, const balun_ptx_report *report,
                                  balun_error *err) {
  if (!report->assertion_line)
    return balun_fail(err, BALUN_FAILED, "a kernel ran into the trap in line %u of its PTX",
                      report->trap_line);

  char *file = string_at(m, report->assertion_file), *claim = string_at(m, report->assertion);
  balun_fail(err, BALUN_FAILED, "%s:%u: a kernel's assertion `%s` failed", file ? file : "?",
             report->assertion_line, claim ? claim : "?");
  free(file);
  free(claim);
  return BALUN_FAILED;
}

static balun_status flush(balun_ptx_module *m, balun_ptx_output_handler *handler, void *user,
                          balun_error *err) {
  balun_ptx_report report;
  BALUN_TRY(balun_memory_read(m->device, m->memory, &report, sizeof report, err));
  if (!report.output_bytes && !report.trap_line)
    return BALUN_OK;

  if (report.output_bytes && handler && m->program.prints)
    BALUN_TRY(pass_output(m, report.output_bytes, handler, user, err));
  BALUN_TRY(balun_memory_write(m->device, m->memory, &(balun_ptx_report){0}, sizeof report, err));
  return report.trap_line ? describe_trap(m, &report, err) : BALUN_OK;
}

balun_status balun_ptx_module_flush(balun_ptx_module *module, balun_ptx_output_handler *handler,
                                    void *user, balun_error *err) {
  BALUN_TRY(balun_device_require_hardware(module->device, err));
  balun_lock(&module->lock);
  balun_status status = flush(module, handler, user, err);
  balun_unlock(&module->lock);
  return status;
}
