// The arithmetic of pairs. Threads have an instruction for each function, and fuse scalings and
// ramps into sums. A CPU has none for `least`, so signs and magnitudes go separate ways through a
// chain of them, and its compiler drops the parts and joins that nothing takes.
#include "schedule/custom/dynamic/printer.h"

typedef balun_tape_printer printer;

static bool is_pair(const printer *p, balun_ref at, balun_pair_function f) {
  return p->steps[at].kind == BALUN_TAPE_PAIR && p->steps[at].number == f;
}

static const char *whole(const printer *p, balun_ref at) {
  return balun_phrase_spread(p, balun_phrase_of(p, at)).text;
}

// ---- On a CPU

static bool has_parts(const printer *p, balun_ref at) {
  return (is_pair(p, at, BALUN_PAIR_LEAST) && !p->of[at].is_positive) ||
         is_pair(p, at, BALUN_PAIR_WITH_SIGN) || is_pair(p, at, BALUN_PAIR_SIGNED_AS);
}

// A uniform pair may come from another function, and then comes whole.
static bool is_in_parts(const printer *p, balun_ref at) {
  return has_parts(p, at) && p->steps[at].is_varying;
}

static const char *sizes(const printer *p, balun_ref at) {
  if (p->of[at].is_positive)
    return whole(p, at);
  return is_in_parts(p, at) ? BALUN_WORDS(p, "size%d", at)
                            : BALUN_WORDS(p, "pair_abs(%s)", whole(p, at));
}

static const char *signs(const printer *p, balun_ref at) {
  return is_in_parts(p, at) ? BALUN_WORDS(p, "sign%d", at) : whole(p, at);
}

static const char *by_parts(printer *p, balun_ref at) {
  balun_ref x = p->steps[at].in[0], y = p->steps[at].in[1];
  if (is_pair(p, at, BALUN_PAIR_LEAST))
    BALUN_LINE(p, "const u32 size%d = pair_min(%s, %s), sign%d = %s ^ %s;", at, sizes(p, x),
               sizes(p, y), at, signs(p, x), signs(p, y));
  else
    BALUN_LINE(p, "const u32 size%d = %s, sign%d = %s;", at, sizes(p, x), at, signs(p, y));
  return BALUN_WORDS(p, "pair_signed(size%d, sign%d)", at, at);
}

// ---- Anywhere

// The operand of a scaling, and its factor in fixed point and as a float16.
static const char *scaled(const printer *p, balun_ref at) {
  double scale = balun_tape_literal(&p->steps[p->steps[at].in[1]]).re;
  uint16_t half;
  balun_element_store(BALUN_F16, &half, 0, balun_element_of(BALUN_F16, scale));
  return BALUN_WORDS(p, "%s, %d, %#xu", whole(p, p->steps[at].in[0]), (int)(scale * 32768), half);
}

static bool is_literal(const printer *p, balun_ref at) {
  return p->steps[at].kind == BALUN_TAPE_LITERAL;
}

static const char *constant(const printer *p, const balun_tape_step *step) {
  uint16_t fixed[2], halves[2];
  for (int i = 0; i < 2; i++) {
    int64_t number = balun_tape_literal(&p->steps[step->in[i]]).integer;
    fixed[i] = (uint16_t)number;
    balun_element_store(BALUN_F16, halves, i, balun_element_of(BALUN_F16, (double)number));
  }
  return BALUN_WORDS(p, "pair_constant(0x%04x%04xu, 0x%04x%04xu)", fixed[1], fixed[0], halves[1],
                     halves[0]);
}

static const char *excess(const printer *p, const balun_ref *in) {
  if (is_pair(p, in[1], BALUN_PAIR_SCALE))
    return BALUN_WORDS(p, "pair_excess_scaled(%s, %s)", whole(p, in[0]), scaled(p, in[1]));
  return BALUN_WORDS(p, "pair_excess(%s, %s)", whole(p, in[0]), whole(p, in[1]));
}

static const char *pair_words(printer *p, balun_ref at) {
  static const char *const names[BALUN_PAIR_FUNCTION_COUNT] = {
      "of", "low", "high", "add", "subtract", "scale", "abs", "ramp", "least", "with_sign",
  };
  const balun_tape_step *step = &p->steps[at];
  const char *x = whole(p, step->in[0]), *name = names[step->number];
  bool is_sum = step->number == BALUN_PAIR_ADD || step->number == BALUN_PAIR_SUBTRACT;
  if (step->number == BALUN_PAIR_OF && is_literal(p, step->in[0]) && is_literal(p, step->in[1]))
    return constant(p, step);
  if (step->number == BALUN_PAIR_LEAST && p->of[at].is_positive)
    return BALUN_WORDS(p, "pair_min(%s, %s)", x, whole(p, step->in[1]));
  if (step->number == BALUN_PAIR_ABS && p->of[step->in[0]].is_positive)
    return x;
  if (p->has_vectors && has_parts(p, at))
    return by_parts(p, at);
  if (p->has_vectors && step->number == BALUN_PAIR_ABS)
    return sizes(p, step->in[0]);
  if (!p->has_vectors && is_sum && is_pair(p, step->in[1], BALUN_PAIR_SCALE))
    return BALUN_WORDS(p, "pair_%s_scaled(%s, %s)", name, x, scaled(p, step->in[1]));
  if (!p->has_vectors && step->number == BALUN_PAIR_RAMP &&
      is_pair(p, step->in[0], BALUN_PAIR_SUBTRACT))
    return excess(p, p->steps[step->in[0]].in);

  if (step->number == BALUN_PAIR_SIGNED_AS)
    return x;
  if (step->number == BALUN_PAIR_SCALE)
    return BALUN_WORDS(p, "pair_scale(%s)", scaled(p, at));
  if (step->n_in == 1)
    return BALUN_WORDS(p, "pair_%s(%s)", name, x);
  return BALUN_WORDS(p, "pair_%s(%s, %s)", name, x, whole(p, step->in[1]));
}

void balun_print_pair(printer *p, balun_ref at) {
  const balun_ref *in = p->steps[at].in;
  p->of[at].is_positive =
      is_pair(p, at, BALUN_PAIR_ABS) || is_pair(p, at, BALUN_PAIR_RAMP) ||
      (is_pair(p, at, BALUN_PAIR_LEAST) && p->of[in[0]].is_positive && p->of[in[1]].is_positive);

  balun_phrase name = balun_phrase_of(p, at);
  balun_print_value(p, at, balun_phrase_in_words(p, pair_words(p, at), name.dtype, name.is_vector));
}
