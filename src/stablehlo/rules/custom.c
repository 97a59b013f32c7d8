// The custom call `balun_custom`, whose backend_config holds the fields of a balun_custom_op. If
// `fallbacks` is set there, the last operands are those, one for each result.
#include "graph/custom.h"
#include "stablehlo/lower.h"

static const balun_mlir_attribute *field(const balun_site *s, const char *name,
                                         balun_mlir_kind kind) {
  // JAX leaves an empty backend_config beside the one that counts.
  const char *config =
      balun_site_has(s, "mhlo.backend_config") ? "mhlo.backend_config" : "backend_config";
  const balun_mlir_attribute *found = balun_mlir_find(balun_site_attribute(s, config), name);
  if (found && found->kind != kind)
    balun_site_invalid(s, "`%s` must be a %s", name,
                       kind == BALUN_MLIR_STRING ? "string" : "number");
  return found;
}

static const char *text_field(const balun_site *s, const char *name) {
  const balun_mlir_attribute *found = field(s, name, BALUN_MLIR_STRING);
  return found ? found->text : NULL;
}

static int64_t number_field(const balun_site *s, const char *name) {
  const balun_mlir_attribute *found = field(s, name, BALUN_MLIR_WORD);
  return found ? balun_mlir_integer(&s->reader->source, found) : 0;
}

// The graph holds these as wider numbers, which a user's source would not expect.
static void refuse_narrow(const balun_site *s, const balun_mlir_type *type) {
  if (type->narrow || type->quantization)
    balun_site_refuse(s, "a custom op on a narrow or quantized type");
}

static void lower_custom(balun_site *s) {
  for (int i = 0; i < s->n_in; i++)
    refuse_narrow(s, balun_site_operand(s, i));
  balun_custom_result *results = BALUN_NEW(s->arena, balun_custom_result, s->n_out);
  for (int i = 0; i < s->n_out; i++) {
    const balun_mlir_type *type = balun_site_result(s, i);
    refuse_narrow(s, type);
    results[i] = (balun_custom_result){type->dtype, type->shape};
  }
  balun_custom_op op = {
      .name = text_field(s, "name"),
      .n_operands = s->n_in,
      .n_results = s->n_out,
      .results = results,
      .cuda = {text_field(s, "cuda_source"), number_field(s, "cuda_groups"),
               number_field(s, "cuda_lanes"), number_field(s, "cuda_local_bytes")},
      .c = {text_field(s, "c_source"), number_field(s, "c_groups")},
  };
  if (!op.name)
    balun_site_invalid(s, "a custom op needs a `name`");

  if (number_field(s, "fallbacks")) {
    if (s->n_in < s->n_out)
      balun_site_invalid(s, "it needs a fallback for each result");
    op.n_operands -= s->n_out;
    op.fallbacks = s->in + op.n_operands;
  }
  const char *steps = text_field(s, "tape");
  balun_tape tape = balun_tape_parse(s->arena, balun_format(s->arena, "custom op '%.64s'", op.name),
                                     steps ? steps : "");
  op.tape = steps ? &tape : NULL;
  balun_custom(s->g, &op, s->in, s->out);
}

const balun_rule balun_custom_rules[] = {
    {"@balun_custom", BALUN_VARIADIC, BALUN_VARIADIC, lower_custom, 0, false},
    {0},
};
