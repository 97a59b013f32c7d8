// Parses and spells types. One that Balun lacks is no syntax error: it parses, and remembers what
// to say once an op with a known place uses it.
#include "stablehlo/mlir/parser.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

enum { MAX_TUPLE_TENSORS = 1 << 16, MAX_TUPLE_DEPTH = 32, MAX_QUOTED_BYTES = 60 };

static const char *const element_names[BALUN_DTYPE_COUNT] = {
    [BALUN_BOOL] = "i1",           [BALUN_I8] = "i8",
    [BALUN_I16] = "i16",           [BALUN_I32] = "i32",
    [BALUN_I64] = "i64",           [BALUN_U8] = "ui8",
    [BALUN_U16] = "ui16",          [BALUN_U32] = "ui32",
    [BALUN_U64] = "ui64",          [BALUN_F16] = "f16",
    [BALUN_BF16] = "bf16",         [BALUN_F32] = "f32",
    [BALUN_F64] = "f64",           [BALUN_C64] = "complex<f32>",
    [BALUN_C128] = "complex<f64>",
};

const char *balun_mlir_spell(balun_arena *arena, balun_dtype dtype, const balun_shape *shape) {
  balun_text text = {.arena = arena};
  balun_print(&text, "tensor<");
  for (int k = 0; k < shape->rank; k++)
    balun_print(&text, "%" PRId64 "x", shape->dims[k]);
  balun_print(&text, "%s>", element_names[dtype]);
  return text.data;
}

// Skips a name and its parameters, and describes them.
static const char *skip_foreign_type(balun_parser *p) {
  const char *start = p->at;
  if (balun_parser_sees(p, "!"))
    balun_parser_name(p);
  else if (balun_is_letter(balun_parser_peek(p, 0)))
    balun_parser_word(p, "a type");
  else
    balun_parser_expected(p, "a type");

  if (balun_parser_sees(p, "<"))
    balun_parser_skip_group(p);
  int length = (int)balun_min(p->last_end - start, MAX_QUOTED_BYTES);
  return balun_format(p->arena, "the type %.*s", length, start);
}

static void parse_element_type(balun_parser *p, balun_mlir_type *type) {
  for (int dtype = 0; dtype < BALUN_DTYPE_COUNT; dtype++)
    if (balun_parser_accept(p, element_names[dtype])) {
      type->dtype = (balun_dtype)dtype;
      return;
    }
  type->unsupported = skip_foreign_type(p);
}

static void parse_tensor(balun_parser *p, balun_mlir_type *type) {
  balun_parser_expect(p, "<");
  int64_t elements = 1;
  for (;;) {
    int64_t extent = 1;
    if (balun_parser_accept(p, "?") || balun_parser_accept(p, "*"))
      type->unsupported = "a dynamic shape";
    else if (balun_is_digit(balun_parser_peek(p, 0)))
      extent = balun_parser_digits(p, "a dimension");
    else
      break;
    if (balun_parser_peek(p, 0) != 'x')
      balun_parser_expected(p, "'x' after a dimension");
    balun_parser_advance(p, 1);

    if (type->shape.rank == BALUN_MAX_RANK) {
      type->unsupported = balun_format(p->arena, "a rank above %d", BALUN_MAX_RANK);
    } else if (extent > BALUN_MLIR_MAX_INTEGER / elements) {
      type->unsupported = "a tensor of more than 2^40 elements";
    } else {
      type->shape.dims[type->shape.rank++] = extent;
      elements *= balun_max(extent, 1);
    }
  }

  parse_element_type(p, type);
  if (balun_parser_accept(p, ","))
    balun_parse_attribute(p, true); // the encoding
  balun_parser_expect(p, ">");
}

static void parse_tuple(balun_parser *p, balun_mlir_type *type) {
  type->is_tuple = true;
  type->n_tensors = 0;
  balun_parser_expect(p, "<");
  for (int i = 0; balun_parser_more(p, i, ">"); i++) {
    const balun_mlir_type *member = balun_parse_type(p);
    BALUN_PUSH(p->arena, type->members, member);
    type->depth = (int)balun_max(type->depth, member->depth + 1);
    if (member->unsupported)
      type->unsupported = member->unsupported;
    else if (type->n_tensors + member->n_tensors > MAX_TUPLE_TENSORS)
      type->unsupported = "a tuple of more than 65536 tensors";
    else
      type->n_tensors += member->n_tensors;
  }
  if (type->depth > MAX_TUPLE_DEPTH)
    type->unsupported = "a tuple nested more than 32 deep";
}

static const balun_mlir_type *accept_alias(balun_parser *p) {
  if (!balun_parser_sees(p, "!"))
    return NULL;
  balun_parser ahead = *p;
  const char *name = balun_parser_name(&ahead);
  const balun_mlir_type *type = balun_table_find(&p->type_aliases, name, strlen(name));
  if (type)
    *p = ahead;
  return type;
}

const balun_mlir_type *balun_parse_type(balun_parser *p) {
  const balun_mlir_type *known = accept_alias(p);
  if (known)
    return known;

  balun_mlir_type *type = BALUN_NEW(p->arena, balun_mlir_type, 1);
  type->n_tensors = 1;
  balun_parser_enter(p);
  if (balun_parser_accept(p, "tensor"))
    parse_tensor(p, type);
  else if (balun_parser_accept(p, "tuple"))
    parse_tuple(p, type);
  else
    type->unsupported = skip_foreign_type(p);
  balun_parser_leave(p);
  return type;
}

balun_mlir_types balun_parse_types(balun_parser *p) {
  balun_mlir_types types = {0};
  if (!balun_parser_accept(p, "("))
    BALUN_PUSH(p->arena, types, balun_parse_type(p));
  else
    for (int i = 0; balun_parser_more(p, i, ")"); i++)
      BALUN_PUSH(p->arena, types, balun_parse_type(p));
  return types;
}
