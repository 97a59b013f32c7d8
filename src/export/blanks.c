// What goes into the templates' blanks: an engine's ports, kernels and loops, printed as C. Users'
// names appear only as string literals, in comments too, or cut down to letters and digits.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "device/flags.h"
#include "export/export.h"

static balun_text *blank(balun_project *p, const char *name) {
  balun_text *text = BALUN_NEW(p->arena, balun_text, 1);
  text->arena = p->arena;
  *balun_table_slot(p->arena, &p->blanks, name, strlen(name)) = text;
  return text;
}

static void set_number(balun_project *p, const char *name, int64_t value) {
  balun_print(blank(p, name), "%" PRId64, value);
}

static char capital(char c) {
  return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

// A question mark could start a trigraph.
static const char *literal(const balun_project *p, const char *string) {
  balun_text text = {.arena = p->arena};
  balun_print(&text, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c; c++)
    if (*c < ' ' || *c > '~' || strchr("\"\\?", *c))
      balun_print(&text, "\\%03o", *c);
    else
      balun_print(&text, "%c", *c);
  balun_print(&text, "\"");
  return text.data;
}

// ---- Ports

static void print_length(balun_text *text, const balun_index *length);

static void print_atom(balun_text *text, const balun_atom *atom) {
  static const char *const forms[][2] = {
      [BALUN_ATOM_DIV] = {"length_div(", ", "}, [BALUN_ATOM_MOD] = {"length_mod(", ", "},
      [BALUN_ATOM_MIN] = {"length_min(", ", "}, [BALUN_ATOM_MAX] = {"length_max(", ", "},
      [BALUN_ATOM_PRODUCT] = {"(", ") * ("},    [BALUN_ATOM_NONNEGATIVE] = {"(", " >= "},
  };
  if (atom->kind == BALUN_ATOM_SYMBOL) {
    balun_print(text, "s[%d]", atom->id);
    return;
  }
  if (atom->kind == BALUN_ATOM_VARIABLE || atom->kind == BALUN_ATOM_LOOKUP)
    balun_throw(text->arena, BALUN_UNSUPPORTED, "cannot export a length that comes from a table");

  balun_print(text, "%s", forms[atom->kind][0]);
  print_length(text, atom->a);
  balun_print(text, "%s", forms[atom->kind][1]);
  if (atom->b)
    print_length(text, atom->b);
  else
    balun_print(text, "%" PRId64, atom->divisor);
  balun_print(text, ")");
}

static void print_length(balun_text *text, const balun_index *length) {
  for (int i = 0; i < length->n_terms; i++) {
    balun_print(text, "%s", i ? " + " : "");
    if (length->terms[i].scale != 1)
      balun_print(text, "%" PRId64 " * ", length->terms[i].scale);
    print_atom(text, length->terms[i].atom);
  }
  if (length->constant || !length->n_terms)
    balun_print(text, "%s%" PRId64, length->n_terms ? " + " : "", length->constant);
}

static const char *axes_of(const balun_project *p, int port) {
  const balun_shape *shape = &p->engine->ports[port].shape;
  balun_text text = {.arena = p->arena};
  for (int axis = 0; axis < shape->rank; axis++) {
    const balun_index *length = p->engine->lengths[port].of_axis[axis];
    balun_print(&text, "%s", axis ? ", " : "");
    if (length)
      print_length(&text, length);
    else
      balun_print(&text, "%" PRId64, shape->dims[axis]);
  }
  return shape->rank ? text.data : "";
}

static void describe_sizes(balun_project *p, balun_text *summary) {
  const balun_engine_info *info = &p->engine->info;
  balun_text *table = blank(p, "sizes");
  for (int i = 0; i < info->n_sizes; i++) {
    const balun_size_info *size = &info->sizes[i];
    const char *name = literal(p, size->name);
    balun_print(summary, "//   size s[%d] %s: %" PRId64 " to %" PRId64 "\n", i, name, size->least,
                size->bound);
    balun_print(table, "    {%s, %" PRId64 ", %" PRId64 "},\n", name, size->least, size->bound);
  }
  set_number(p, "n_sizes", info->n_sizes);
}

static void describe_ports(balun_project *p, balun_text *summary) {
  int n_inputs = p->engine->info.n_inputs;
  balun_text *cases = blank(p, "ports"), *bytes = blank(p, "port_bytes");
  for (int i = 0; i < p->engine->n_ports; i++) {
    const balun_port *port = &p->engine->ports[i];
    const char *name = literal(p, port->name), *axes = axes_of(p, i);
    const char *type = balun_dtype_name(port->dtype);
    size_t element_bytes = balun_dtype_size(port->dtype);

    balun_print(summary, "//   %s %d %s: %s[%s]\n", i < n_inputs ? "input" : "output",
                i < n_inputs ? i : i - n_inputs, name, type, axes);
    balun_print(cases, "  case %d:\n    return (%s_port){%s, \"%s\", %zu, %d, .shape = {%s}};\n", i,
                p->name, name, type, element_bytes, port->shape.rank, *axes ? axes : "0");
    balun_print(bytes, "%zu, ", element_bytes * (size_t)balun_shape_elements(&port->shape));
  }
  set_number(p, "n_inputs", n_inputs);
  set_number(p, "n_outputs", p->engine->info.n_outputs);
}

// "result['peak_db']" gives OUTPUT_PEAK_DB.
static const char *identifier_of(const balun_project *p, int port) {
  const char *name = p->engine->ports[port].name;
  if (strncmp(name, "result", 6) == 0 && (name[6] == '[' || name[6] == '.'))
    name += 6;

  balun_text text = {.arena = p->arena};
  balun_print(&text, "%s", port < p->engine->info.n_inputs ? "INPUT" : "OUTPUT");
  bool starts_word = true;
  for (const char *c = name; *c; c++) {
    char letter = capital(*c);
    bool is_kept = (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9');
    if (is_kept)
      balun_print(&text, "%s%c", starts_word ? "_" : "", letter);
    starts_word = !is_kept;
  }
  return text.data;
}

// Ports whose names give the same identifier have none.
static void number_ports(balun_project *p, const char *prefix) {
  balun_table uses = {0};
  for (int i = 0; i < p->engine->n_ports; i++) {
    const char *identifier = identifier_of(p, i);
    void **count = balun_table_slot(p->arena, &uses, identifier, strlen(identifier));
    if (!*count)
      *count = BALUN_NEW(p->arena, int, 1);
    ++*(int *)*count;
  }

  balun_text *text = blank(p, "port_numbers");
  int n_inputs = p->engine->info.n_inputs;
  for (int i = 0; i < p->engine->n_ports; i++) {
    const char *identifier = identifier_of(p, i);
    if (*(int *)balun_table_find(&uses, identifier, strlen(identifier)) == 1)
      balun_print(text, "  %s_%s = %d,\n", prefix, identifier, i < n_inputs ? i : i - n_inputs);
  }
}

// ---- Kernels

static void print_arguments(const balun_project *p, balun_text *text, const balun_launch *launch) {
  static const char *const kinds[] = {
      [BALUN_MEMORY_INPUT] = "PORT",
      [BALUN_MEMORY_OUTPUT] = "PORT",
      [BALUN_MEMORY_CONSTANT] = "CONSTANT",
      [BALUN_MEMORY_SCRATCH] = "SCRATCH",
  };
  balun_print(text, "        .n_arguments = %d,\n        .arguments = (const argument[]){\n",
              launch->n_arguments);
  for (int i = 0; i < launch->n_arguments; i++) {
    balun_argument a = launch->arguments[i];
    int64_t at = a.at + (a.kind == BALUN_MEMORY_OUTPUT ? p->engine->info.n_inputs : 0);
    balun_print(text, "            {%s, %" PRId64 "},\n", kinds[a.kind], at);
  }
  balun_print(text, "        },\n");
}

static void print_kernel(const balun_project *p, balun_text *text, const balun_launch *launch) {
  enum { WORTH_THREADS_US = 3 };
  const balun_target *target = &p->engine->info.device->target;
  balun_print(text, "    {\n        .name = \"%s\",\n        .%s = %s_%s,\n", launch->name,
              p->is_cuda ? "cubin" : "function", p->name, launch->name);
  balun_print(text, "        .groups = %" PRId64 ", .lanes = %d, .local_bytes = %" PRId64 ",\n",
              launch->groups, launch->lanes, launch->local_bytes);

  // Nothing estimates a custom op, so one that has work-groups is taken to want threads.
  bool is_long = launch->estimated_us > WORTH_THREADS_US || launch->lanes == 1;
  if (!p->is_cuda && launch->groups > 1 && is_long)
    balun_print(text, "        .uses_threads = true,\n");
  if (target->overlaps_launches && !launch->starts_late)
    balun_print(text, "        .starts_early = true,\n");
  print_arguments(p, text, launch);
  balun_print(text, "    },\n");
}

static void describe_kernels(balun_project *p) {
  const balun_program *program = &p->engine->image.program;
  balun_text *names = blank(p, "kernel_names"), *declarations = blank(p, "declarations");
  balun_text *table = blank(p, "kernels");
  int64_t most_arguments = 1, local_bytes = 0;

  for (int i = 0; i < program->n_launches; i++) {
    const balun_launch *launch = &program->launches[i];
    balun_print(names, "\n    %s", launch->name);
    if (p->is_cuda)
      balun_print(declarations, "EMBED(%s_%s, \"%s.cubin\");\n", p->name, launch->name,
                  launch->name);
    else
      balun_print(declarations, "cpu_function %s_%s;\n", p->name, launch->name);
    print_kernel(p, table, launch);
    most_arguments = balun_max(most_arguments, launch->n_arguments);
    local_bytes = balun_max(local_bytes, launch->local_bytes);
  }

  set_number(p, "n_kernels", program->n_launches);
  set_number(p, "most_arguments", most_arguments);
  set_number(p, "local_bytes", local_bytes);
}

// Repeats become loops. The engine has checked that they nest.
static void describe_launches(balun_project *p) {
  const balun_program *program = &p->engine->image.program;
  const balun_repeat *end = program->repeats + program->n_repeats;
  balun_text *text = blank(p, "launches");

  for (int i = 0, depth = 0; i < program->n_launches; i++) {
    for (const balun_repeat *r = program->repeats; r < end; r++)
      if (r->first == i) {
        balun_print(text, "%*sfor (int i%d = 0; i%d < %d; i%d++) {\n", 2 + 2 * depth, "", depth,
                    depth, r->steps, depth);
        depth++;
      }

    balun_print(text, "%*s*next++ = (launch){.kernel = %d", 2 + 2 * depth, "", i);
    for (int k = 0; k < depth; k++)
      balun_print(text, "%si%d", k ? ", " : ", .steps = {", k);
    balun_print(text, "%s};\n", depth ? "}" : "");

    for (const balun_repeat *r = program->repeats; r < end; r++)
      if (r->end == i + 1)
        balun_print(text, "%*s}\n", 2 * depth--, "");
  }
  set_number(p, "n_launches", p->engine->dispatches.count);
}

// ---- The rest

static void describe_build(balun_project *p) {
  const balun_device *device = p->engine->info.device;
  balun_print(blank(p, "version"), "%s", BALUN_VERSION);
  balun_print(blank(p, "target"), "%s", device->target.name);
  balun_print(blank(p, "name"), "%s", p->name);

  balun_text *capitals = blank(p, "NAME");
  for (const char *c = p->name; *c; c++)
    balun_print(capitals, "%c", capital(*c));
  number_ports(p, capitals->data);

  balun_text *flags = blank(p, "flags");
  int n_flags = p->is_cuda ? BALUN_COUNT(balun_cuda_flags) : BALUN_COUNT(balun_cpu_flags);
  for (int i = 0; i < n_flags; i++)
    balun_print(flags, "\n    %s", (p->is_cuda ? balun_cuda_flags : balun_cpu_flags)[i]);

  set_number(p, "max_rank", BALUN_MAX_RANK);
  set_number(p, "most_steps", BALUN_MAX_REPEAT_DEPTH);
  set_number(p, "alignment", BALUN_MEMORY_ALIGNMENT);
  set_number(p, "slack_bytes", BALUN_SLACK_BYTES);
  set_number(p, "binding_alignment", (int64_t)device->backend->binding_alignment);
  set_number(p, "constant_bytes", p->engine->image.program.constant_bytes);
  set_number(p, "scratch_bytes", p->engine->image.program.scratch_bytes);
}

void balun_fill_blanks(balun_project *p) {
  balun_text *summary = blank(p, "summary");
  describe_sizes(p, summary);
  describe_ports(p, summary);
  describe_kernels(p);
  describe_launches(p);
  describe_build(p);
}
