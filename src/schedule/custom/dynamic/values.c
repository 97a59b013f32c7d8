// The arithmetic of a dynamic tape, in the words of the preludes, with the cases that C leaves
// undefined settled as graph/scalar.h says.
#include <inttypes.h>
#include <math.h>

#include "schedule/custom/dynamic/printer.h"

typedef balun_tape_printer printer;
typedef balun_phrase phrase;

static bool is_cpu_scalar(const printer *p, phrase x) {
  return p->has_vectors && !x.is_vector;
}

const char *balun_phrase_type(const printer *p, phrase x) {
  return BALUN_WORDS(p, "%s%s", balun_type_names[x.dtype], is_cpu_scalar(p, x) ? "_t" : "");
}

phrase balun_phrase_spread(const printer *p, phrase x) {
  if (!is_cpu_scalar(p, x))
    return x;
  return (phrase){BALUN_WORDS(p, "splat(%s, %s)", balun_type_names[x.dtype], x.text), x.dtype,
                  true};
}

phrase balun_phrase_in_words(const printer *p, const char *text, balun_dtype dtype,
                             bool is_vector) {
  return (phrase){p->has_vectors && !is_vector ? BALUN_WORDS(p, "(%s)[0]", text) : text, dtype,
                  is_vector};
}

static const char *spread(const printer *p, phrase x) {
  return balun_phrase_spread(p, x).text;
}

// ---- Casts and literals

static phrase bitcast(const printer *p, phrase x, balun_dtype dtype) {
  return balun_phrase_in_words(
      p, BALUN_WORDS(p, "bitcast(%s, %s)", balun_type_names[dtype], spread(p, x)), dtype,
      x.is_vector);
}

static phrase cast(const printer *p, phrase x, balun_dtype dtype) {
  phrase result = {x.text, dtype, x.is_vector};
  if (x.dtype != dtype)
    result.text = x.is_vector ? balun_conversion_words(p->k, x.text, x.dtype, dtype)
                              : BALUN_WORDS(p, "((%s)%s)", balun_phrase_type(p, result), x.text);
  return result;
}

phrase balun_phrase_literal(const printer *p, balun_dtype dtype, balun_element value) {
  phrase x = {.dtype = dtype};
  const char *type = balun_phrase_type(p, x);
  if (!balun_dtype_is(dtype, BALUN_FLOATS)) {
    uint64_t bits = dtype == BALUN_BOOL ? -(uint64_t)value.integer : (uint64_t)value.integer;
    x.text = BALUN_WORDS(p, "((%s)%" PRIu64 "u)", type,
                         balun_dtype_size(dtype) < 8 ? bits & UINT32_MAX : bits);
  } else if (isfinite(value.re)) {
    x.text = BALUN_WORDS(p, dtype == BALUN_F32 ? "(%.8ef)" : "(%.16e)", value.re);
  } else {
    balun_element bits = {0};
    balun_element_store(dtype, &bits.integer, 0, value);
    balun_dtype word = dtype == BALUN_F32 ? BALUN_U32 : BALUN_U64;
    x = bitcast(p, balun_phrase_literal(p, word, bits), dtype);
  }
  return x;
}

static phrase number(const printer *p, balun_dtype dtype, double value) {
  return balun_phrase_literal(p, dtype, balun_element_of(dtype, value));
}

phrase balun_phrase_of(const printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  if (step->kind == BALUN_TAPE_LITERAL)
    return balun_phrase_literal(p, step->dtype, balun_tape_literal(step));
  if (step->kind == BALUN_TAPE_GRID)
    return (phrase){"((int)i1)", BALUN_I32, false};
  return (phrase){BALUN_WORDS(p, "v%d", at), step->dtype, p->has_vectors && step->is_varying};
}

// ---- Operations, where C defines them

phrase balun_phrase_select(const printer *p, phrase condition, phrase if_true, phrase if_false) {
  bool is_vector = condition.is_vector || if_true.is_vector || if_false.is_vector;
  const char *yes = is_vector ? spread(p, if_true) : if_true.text;
  const char *no = is_vector ? spread(p, if_false) : if_false.text;
  const char *text = condition.is_vector
                         ? BALUN_WORDS(p, "select(%s, %s, %s, %s)", balun_type_names[if_true.dtype],
                                       condition.text, yes, no)
                         : BALUN_WORDS(p, "(%s ? %s : %s)", condition.text, yes, no);
  return (phrase){text, if_true.dtype, is_vector};
}

static const char *const symbols[BALUN_OP_COUNT] = {
    [BALUN_OP_ADD] = "+",  [BALUN_OP_SUB] = "-",  [BALUN_OP_MUL] = "*",  [BALUN_OP_DIV] = "/",
    [BALUN_OP_REM] = "%",  [BALUN_OP_AND] = "&",  [BALUN_OP_OR] = "|",   [BALUN_OP_XOR] = "^",
    [BALUN_OP_SHL] = "<<", [BALUN_OP_SAR] = ">>", [BALUN_OP_SHR] = ">>", [BALUN_OP_EQ] = "==",
    [BALUN_OP_NE] = "!=",  [BALUN_OP_LT] = "<",   [BALUN_OP_LE] = "<=",
};

static phrase with_symbol(const printer *p, balun_op op, phrase x, phrase y) {
  phrase result = {.dtype = balun_op_result(op, x.dtype), .is_vector = x.is_vector || y.is_vector};
  const char *a = result.is_vector ? spread(p, x) : x.text;
  const char *b = result.is_vector ? spread(p, y) : y.text, *symbol = symbols[op];
  bool may_overflow = balun_dtype_is(x.dtype, BALUN_INTEGERS) &&
                      (op <= BALUN_OP_MUL || op == BALUN_OP_SHL) && !p->has_vectors;
  if (op >= BALUN_OP_EQ)
    result.text = BALUN_WORDS(p, is_cpu_scalar(p, result) ? "(-(%s %s %s))" : "compare(%s, %s, %s)",
                              a, symbol, b);
  else if (may_overflow)
    result.text =
        BALUN_WORDS(p, "wrapping(%s, %s, %s, %s)", balun_type_names[x.dtype], a, symbol, b);
  else
    result.text = BALUN_WORDS(p, "((%s)(%s %s %s))", balun_phrase_type(p, result), a, symbol, b);
  return result;
}

// `y` has no text if the op takes one operand.
static phrase plain(const printer *p, balun_op op, phrase x, phrase y) {
  bool floats = balun_dtype_is(x.dtype, BALUN_FLOATS), is_vector = x.is_vector || y.is_vector;
  if (symbols[op] && !(floats && op == BALUN_OP_REM))
    return with_symbol(p, op, x, y);
  if (!floats && !is_vector && (op == BALUN_OP_MIN || op == BALUN_OP_MAX))
    return balun_phrase_select(p, with_symbol(p, BALUN_OP_LT, x, y), op == BALUN_OP_MIN ? x : y,
                               op == BALUN_OP_MIN ? y : x);
  if (op == BALUN_OP_NEG && floats)
    return (phrase){BALUN_WORDS(p, "(-%s)", x.text), x.dtype, is_vector};

  const char *type = balun_type_names[x.dtype], *name = balun_ops[op].name;
  const char *in = y.text ? BALUN_WORDS(p, "%s, %s", spread(p, x), spread(p, y)) : spread(p, x);
  const char *text = balun_op_is_transcendental(op)
                         ? BALUN_WORDS(p, "math%s_f(%s, %s, %s)", y.text ? "2" : "", type, name, in)
                         : BALUN_WORDS(p, "%s_%c(%s, %s)", name, floats ? 'f' : 'i', type, in);
  return balun_phrase_in_words(p, text, x.dtype, is_vector);
}

// ---- Operations, for all operands

static bool is_shift(balun_op op) {
  return op == BALUN_OP_SHL || op == BALUN_OP_SAR || op == BALUN_OP_SHR;
}

// By less than the type's width.
static phrase shift_within(const printer *p, balun_op op, phrase x, phrase count) {
  balun_dtype as_value = balun_with_sign(x.dtype, op == BALUN_OP_SAR);
  return cast(p, plain(p, op, cast(p, x, as_value), cast(p, count, as_value)), x.dtype);
}

static phrase shift(const printer *p, balun_op op, phrase x, phrase by) {
  phrase count = cast(p, by, balun_with_sign(x.dtype, false));
  phrase most = number(p, count.dtype, 8 * (double)balun_dtype_size(x.dtype) - 1);
  phrase result = shift_within(p, op, x, plain(p, BALUN_OP_MIN, count, most));
  if (op == BALUN_OP_SAR)
    return result;
  return balun_phrase_select(p, plain(p, BALUN_OP_LE, count, most), result, number(p, x.dtype, 0));
}

static phrase divide(const printer *p, balun_op op, phrase x, phrase y) {
  phrase all_bits = balun_phrase_literal(p, x.dtype, (balun_element){.integer = -1});
  phrase by_zero = plain(p, BALUN_OP_EQ, y, number(p, x.dtype, 0)), traps = by_zero;
  if (balun_dtype_is(x.dtype, BALUN_SIGNED)) {
    phrase lowest = plain(p, BALUN_OP_EQ, x, number(p, x.dtype, -INFINITY));
    traps = plain(p, BALUN_OP_OR, traps,
                  plain(p, BALUN_OP_AND, lowest, plain(p, BALUN_OP_EQ, y, all_bits)));
  }
  phrase result = plain(p, op, x, balun_phrase_select(p, traps, number(p, x.dtype, 1), y));
  return balun_phrase_select(p, by_zero, op == BALUN_OP_DIV ? all_bits : x, result);
}

static phrase saturate(const printer *p, phrase x, balun_dtype integer) {
  bool is_signed = balun_dtype_is(integer, BALUN_SIGNED);
  double end = ldexp(1, 8 * (int)balun_dtype_size(integer) - is_signed);
  phrase known = balun_phrase_select(p, plain(p, BALUN_OP_EQ, x, x), x, number(p, x.dtype, 0));
  phrase low = plain(p, BALUN_OP_LT, x, number(p, x.dtype, is_signed ? -end : 0));
  phrase high = plain(p, BALUN_OP_LE, number(p, x.dtype, end), x);
  phrase result =
      balun_phrase_select(p, low, number(p, integer, -INFINITY), cast(p, known, integer));
  return balun_phrase_select(p, high, number(p, integer, INFINITY), result);
}

phrase balun_phrase_apply(const printer *p, balun_op op, phrase x, phrase y) {
  if (is_shift(op))
    return shift(p, op, x, y);
  if ((op == BALUN_OP_DIV || op == BALUN_OP_REM) && balun_dtype_is(x.dtype, BALUN_INTEGERS))
    return divide(p, op, x, y);
  return plain(p, op, x, y);
}

phrase balun_phrase_convert(const printer *p, phrase x, balun_dtype dtype) {
  if (x.dtype == dtype)
    return x;
  if (dtype == BALUN_BOOL)
    return plain(p, BALUN_OP_NE, x, number(p, x.dtype, 0));
  if (x.dtype == BALUN_BOOL)
    return balun_phrase_select(p, x, number(p, dtype, 1), number(p, dtype, 0));
  if (balun_dtype_is(x.dtype, BALUN_FLOATS) && balun_dtype_is(dtype, BALUN_INTEGERS))
    return saturate(p, x, dtype);

  bool widens = balun_dtype_computed(x.dtype) != x.dtype;
  if (!widens && balun_dtype_computed(dtype) == dtype)
    return cast(p, x, dtype);
  const char *text = BALUN_WORDS(p, "%s_%s(%s)", widens ? "from" : "to",
                                 balun_type_names[widens ? x.dtype : dtype], spread(p, x));
  return balun_phrase_in_words(p, text, dtype, x.is_vector);
}

// ---- Steps

void balun_print_value(printer *p, balun_ref at, phrase value) {
  phrase name = balun_phrase_of(p, at);
  BALUN_LINE(p, "const %s %s = %s;", balun_phrase_type(p, name), name.text,
             name.is_vector ? spread(p, value) : value.text);
}

// A run plus or less a scalar is a run. Its start is as wide as an address, so that the compiler
// can move constants into the access.
static void follow_run(printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  if (step->op != BALUN_OP_ADD && step->op != BALUN_OP_SUB)
    return;
  int run = step->op == BALUN_OP_ADD && p->of[step->in[1]].is_run;
  phrase other = balun_phrase_of(p, step->in[1 - run]);
  p->of[at].is_run = p->of[step->in[run]].is_run && !other.is_vector;
  bool may_wrap = p->of[at].range.low == INT32_MIN && p->of[at].range.high == INT32_MAX;
  if (p->of[at].is_run)
    BALUN_LINE(p, "const index run%d = %s(run%d %s %s);", at, may_wrap ? "(int)" : "",
               step->in[run], symbols[step->op], other.text);
}

static bool is_safe_shift(const printer *p, const balun_tape_step *step) {
  balun_interval count = p->of[step->in[1]].range;
  return is_shift(step->op) && step->dtype == BALUN_I32 && count.low >= 0 && count.high < 32;
}

void balun_print_computation(printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  phrase in[3] = {0};
  for (int i = 0; i < step->n_in; i++)
    in[i] = balun_phrase_of(p, step->in[i]);

  if (step->op == BALUN_OP_SELECT)
    balun_print_value(p, at, balun_phrase_select(p, in[0], in[1], in[2]));
  else if (step->op == BALUN_OP_CONVERT)
    balun_print_value(p, at, balun_phrase_convert(p, in[0], step->dtype));
  else if (step->op == BALUN_OP_BITCAST)
    balun_print_value(p, at, bitcast(p, in[0], step->dtype));
  else if (is_safe_shift(p, step))
    balun_print_value(p, at, shift_within(p, step->op, in[0], in[1]));
  else
    balun_print_value(p, at, balun_phrase_apply(p, step->op, in[0], in[1]));
  follow_run(p, at);
}
