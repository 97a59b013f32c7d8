// Spells one instruction of a finished kernel, in the words that the preludes define.
#include <inttypes.h>
#include <math.h>

#include "kernel/printer.h"

// In these, # is the last operand's type; 0, 1 and 2 are the operands.
static const char *const spellings[BALUN_OP_COUNT] = {
    [BALUN_OP_ADD] = "wrapping(#, 0, +, 1)",
    [BALUN_OP_SUB] = "wrapping(#, 0, -, 1)",
    [BALUN_OP_MUL] = "wrapping(#, 0, *, 1)",
    [BALUN_OP_SHL] = "wrapping(#, 0, <<, 1)",
    [BALUN_OP_DIV] = "0 / 1",
    [BALUN_OP_REM] = "0 % 1",
    [BALUN_OP_AND] = "0 & 1",
    [BALUN_OP_OR] = "0 | 1",
    [BALUN_OP_XOR] = "0 ^ 1",
    [BALUN_OP_SELECT] = "select(#, 0, 1, 2)",
    [BALUN_OP_SAR] = "0 >> 1",
    [BALUN_OP_SHR] = "0 >> 1",
    [BALUN_OP_EQ] = "compare(0, ==, 1)",
    [BALUN_OP_NE] = "compare(0, !=, 1)",
    [BALUN_OP_LT] = "compare(0, <, 1)",
    [BALUN_OP_LE] = "compare(0, <=, 1)",
};

static const char *const float_spellings[BALUN_OP_COUNT] = {
    [BALUN_OP_ADD] = "0 + 1",
    [BALUN_OP_SUB] = "0 - 1",
    [BALUN_OP_MUL] = "0 * 1",
    [BALUN_OP_REM] = "rem_f(#, 0, 1)",
};

// ---- Operands and indices

static const char *literal(printer *p, const balun_instr *x) {
  const char *type = balun_type_names[x->dtype];
  if (x->dtype == BALUN_BOOL)
    return WORDS(p, "splat(b32, %d)", -(int)x->literal.integer);
  if (x->dtype == BALUN_F32 && isfinite(x->literal.re))
    return WORDS(p, "splat(f32, %.8ef)", x->literal.re);
  if (x->dtype == BALUN_F64 && isfinite(x->literal.re))
    return WORDS(p, "splat(f64, %.16e)", x->literal.re);

  uint64_t bits = 0;
  balun_element_store(x->dtype, &bits, 0, x->literal);
  if (x->dtype == BALUN_F32 || x->dtype == BALUN_F64)
    return WORDS(p, "bitcast(%s, splat(u%s, %#" PRIx64 "u))", type, type + 1, bits);
  return WORDS(p, "splat(%s, %" PRIu64 "u)", type, bits);
}

const char *balun_operand_words(printer *p, const balun_instr *x) {
  if (!is_printed_in_place(x))
    return WORDS(p, "v%d", x->id);
  if (x->kind == BALUN_LITERAL)
    return literal(p, x);
  if (x->kind == BALUN_RESULT || x->kind == BALUN_SETTLED)
    return balun_operand_words(p, x->in[x->n_in - 1]);
  if (x->kind == BALUN_PART)
    return WORDS(p, "v%d.part[%d]", x->in[0]->id, x->count);
  return WORDS(p, "(-%s)", balun_operand_words(p, x->in[0]));
}

static bool has_lanes(const printer *p, const balun_index *index) {
  return is_vector_target(p) && balun_index_varies(p->k, index);
}

static const char *lanes(printer *p, const balun_index *index) {
  const char *words = balun_index_words(p, index);
  return is_vector_target(p) && !has_lanes(p, index) ? WORDS(p, "splat(i32, %s)", words) : words;
}

static const char *atom_words(printer *p, const balun_atom *atom, bool varies) {
  const char *(*part)(printer *, const balun_index *) = varies ? lanes : balun_index_words;
  const char *kind = varies ? "lanes" : "index";
  if (atom->a && atom->kind != BALUN_ATOM_PRODUCT &&
      (atom->a->low < INT32_MIN || atom->a->high > (atom->divisor ? UINT32_MAX : INT32_MAX)))
    balun_throw(p->k->arena, BALUN_UNSUPPORTED,
                "a position in the program is past the limit of 32 bits");
  switch (atom->kind) {
  case BALUN_ATOM_VARIABLE:
    if (atom->id >= BALUN_FIRST_BOUND_VALUE) {
      const char *value =
          balun_operand_words(p, p->k->bound.items[atom->id - BALUN_FIRST_BOUND_VALUE]);
      return varies ? value : WORDS(p, "as_index(%s)", value);
    }
    return WORDS(p, "i%d", atom->id);
  case BALUN_ATOM_SYMBOL:
    return WORDS(p, "size(%d)", atom->id);
  case BALUN_ATOM_DIV:
  case BALUN_ATOM_MOD:
    return WORDS(p, "%s_%s(%s, %" PRId64 ")", atom->kind == BALUN_ATOM_DIV ? "div" : "mod", kind,
                 part(p, atom->a), atom->divisor);
  case BALUN_ATOM_MIN:
  case BALUN_ATOM_MAX:
    return WORDS(p, "%s_%s(%s, %s)", atom->kind == BALUN_ATOM_MIN ? "min" : "max", kind,
                 part(p, atom->a), part(p, atom->b));
  case BALUN_ATOM_PRODUCT:
    return WORDS(p, "(%s) * (%s)", part(p, atom->a), part(p, atom->b));
  case BALUN_ATOM_NONNEGATIVE:
    return WORDS(p, "nonnegative_%s(%s)", kind, part(p, atom->a));
  case BALUN_ATOM_LOOKUP:
    break;
  }
  balun_throw(p->k->arena, BALUN_FAILED, "a kernel's index still has a table in it");
}

const char *balun_index_words(printer *p, const balun_index *index) {
  balun_text sum = {.arena = p->k->arena};
  bool mixed = has_lanes(p, index);
  for (int i = 0; i < index->n_terms; i++) {
    balun_term term = index->terms[i];
    bool varies = mixed && has_lanes(p, balun_index_of_atom(index->pool, term.atom));
    balun_print(&sum, "%s", term.scale < 0 ? (i ? " - " : "-") : (i ? " + " : ""));
    if (imaxabs(term.scale) != 1)
      balun_print(&sum, "%jd * ", imaxabs(term.scale));
    balun_print(&sum, mixed && !varies ? "(int)(%s)" : "%s", atom_words(p, term.atom, varies));
  }
  if (!index->n_terms)
    balun_print(&sum, "%" PRId64, index->constant);
  else if (index->constant)
    balun_print(&sum, " %c %jd", index->constant < 0 ? '-' : '+', imaxabs(index->constant));
  return sum.data;
}

// "array, base, offset". Accesses that differ by a constant share one named base.
static const char *address(printer *p, const balun_instr *x) {
  const balun_index *base = balun_index_shift(x->index, -x->index->constant);
  const void *key[] = {p->block, base};
  void **name = balun_table_slot(p->k->arena, &p->bases, key, sizeof key);
  if (!*name && base->n_terms) {
    *name = WORDS(p, "a%d", p->n_bases++);
    start_line(p);
    SAY(p, "const %s %s = %s;\n", has_lanes(p, base) ? "i32" : "index", (char *)*name,
        balun_index_words(p, base));
  }
  return WORDS(p, "%s, %s, %" PRId64, x->buffer->name, *name ? (char *)*name : "0",
               x->index->constant);
}

// ---- Values

static const char *spell(printer *p, const balun_instr *x, const char *pattern) {
  balun_text words = {.arena = p->k->arena};
  for (const char *c = pattern; *c; c++) {
    bool is_operand = *c >= '0' && *c <= '2' && (c == pattern || c[-1] == ' ' || c[-1] == '(');
    if (is_operand)
      balun_print(&words, "%s", balun_operand_words(p, x->in[*c - '0']));
    else if (*c == '#')
      balun_print(&words, "%s", balun_type_names[x->in[x->n_in - 1]->dtype]);
    else
      balun_append(&words, c, 1);
  }
  return words.data;
}

static const char *conversion(printer *p, const balun_instr *x) {
  balun_dtype from = x->in[0]->dtype;
  if (x->op == BALUN_OP_CONVERT && balun_dtype_computed(from) != from)
    return WORDS(p, "from_%s(0)", balun_type_names[from]);
  if (x->op == BALUN_OP_CONVERT && balun_dtype_computed(x->dtype) != x->dtype)
    return WORDS(p, "to_%s(0)", balun_type_names[x->dtype]);
  if (x->op == BALUN_OP_CONVERT)
    return balun_conversion_words(p->k, "0", from, x->dtype);
  return WORDS(p, "bitcast(%s, 0)", balun_type_names[x->dtype]);
}

static const char *computation(printer *p, const balun_instr *x) {
  bool floats = balun_dtype_is(x->in[x->n_in - 1]->dtype, BALUN_FLOATS);
  const char *name = balun_ops[x->op].name, *operands = x->n_in == 2 ? "0, 1" : "0";
  if (x->op == BALUN_OP_CONVERT || x->op == BALUN_OP_BITCAST)
    return conversion(p, x);
  if (x->count)
    return WORDS(p, "%s_loosely(%s)", name, operands);
  if (floats && float_spellings[x->op])
    return float_spellings[x->op];
  if (spellings[x->op])
    return spellings[x->op];
  if (balun_op_is_transcendental(x->op))
    return WORDS(p, "math%s_f(#, %s, %s)", x->n_in == 2 ? "2" : "", name, operands);
  return WORDS(p, "%s_%c(#, %s)", name, floats ? 'f' : 'i', operands);
}

static const char *load(printer *p, const balun_instr *x) {
  const char *verb = x->contiguous ? "load_vector" : has_lanes(p, x->index) ? "gather" : "load";
  const char *type = balun_type_names[x->dtype];
  if (x->count) {
    verb = "load_pack";
    type = WORDS(p, "%s, %d", type, x->count);
  }
  if (!x->checked)
    return WORDS(p, "%s(%s, %s)", verb, type, address(p, x));
  return WORDS(p, "%s_checked(%s, %s, %s)", verb, type, address(p, x),
               balun_index_words(p, x->buffer->size));
}

// Ends a call that `start` begins.
static const char *with_operands(printer *p, const balun_instr *x, const char *start) {
  balun_text words = {.arena = p->k->arena};
  balun_print(&words, "%s", start);
  for (int i = 0; i < x->n_in; i++)
    balun_print(&words, ", %s", balun_operand_words(p, x->in[i]));
  balun_print(&words, ")");
  return words.data;
}

static const char *permutation(printer *p, const balun_instr *x) {
  balun_text words = {.arena = p->k->arena};
  balun_print(&words, "%s", spell(p, x, "permute(#, 0, 1"));
  for (int lane = 0; lane < p->k->lanes; lane++)
    balun_print(&words, ", %d", x->pattern[lane]);
  balun_print(&words, ")");
  return words.data;
}

static const char *value(printer *p, const balun_instr *x) {
  const char *type = balun_type_names[x->dtype];
  switch (x->kind) {
  case BALUN_COMPUTE:
    return spell(p, x, computation(p, x));
  case BALUN_FMA:
    return spell(p, x, "fma_f(#, 0, 1, 2)");
  case BALUN_RARELY:
    return spell(p, x, WORDS(p, "rarely(#, %s, 0, 1, 2)", balun_ops[x->op].name));
  case BALUN_POSITION:
    return WORDS(p, "position(%s, %s)", type, lanes(p, x->index));
  case BALUN_LOAD:
    return load(p, x);
  case BALUN_EXCHANGE:
    return WORDS(p, "exchange(%s, %s, %d, %d)", type, balun_operand_words(p, x->in[0]), x->count,
                 x->width);
  case BALUN_PAIR:
    if (balun_is_word_of_pack(x))
      return WORDS(p, "v%d.word[%d]", x->in[0]->in[0]->id, x->in[0]->count / 2);
    return spell(p, x, "pair(0, 1)");
  case BALUN_MULTIPLY_TILES:
    return with_operands(p, x, WORDS(p, "multiply_tiles(%s", balun_type_names[x->literal.integer]));
  case BALUN_PERMUTE:
    return permutation(p, x);
  default:
    return spell(p, x, WORDS(p, "pick(%s, 0, 1, 2)", type));
  }
}

// ---- Effects

static const char *vector_store(printer *p, const balun_instr *x) {
  const char *what = WORDS(p, "%s, %s, %s", balun_type_names[x->dtype], address(p, x),
                           balun_operand_words(p, x->in[0]));
  unsigned written = ((1U << p->k->lanes) - 1) & ~(unsigned)x->skipped;
  if (!x->contiguous)
    return WORDS(p, "scatter_if(%s, %s)", what, x->guard ? lanes(p, x->guard) : "splat(i32, 1)");
  if (x->n_in == 2)
    return WORDS(p, "store_vector_if(%s, %#x, %s)", what, written,
                 balun_operand_words(p, x->in[1]));
  if (x->skipped)
    return WORDS(p, "store_lanes(%s, %#x)", what, written);
  return WORDS(p, "store_vector(%s)", what);
}

static const char *thread_store(printer *p, const balun_instr *x) {
  const char *type = balun_type_names[x->dtype];
  if (x->n_in == 1)
    return with_operands(p, x, WORDS(p, "store(%s, %s", type, address(p, x)));

  balun_text values = {.arena = p->k->arena};
  for (int i = 0; i < x->n_in; i++)
    balun_print(&values, "%s%s", i ? " AND " : "", balun_operand_words(p, x->in[i]));
  return WORDS(p, "store_pack(%s, %d, %s, %s)", type, x->n_in, address(p, x), values.data);
}

static const char *store(printer *p, const balun_instr *x) {
  const char *words = is_vector_target(p) ? vector_store(p, x) : thread_store(p, x);
  if (p->active)
    words = WORDS(p, "if (%s) { %s; }", p->active, words);
  if (!x->guard || has_lanes(p, x->guard))
    return words;
  return WORDS(p, "if (%s) { %s; }", balun_index_words(p, x->guard), words);
}

// ---- Statements

static const char *type_of(printer *p, const balun_instr *x) {
  bool is_pack = x->count && (x->kind == BALUN_LOAD || x->kind == BALUN_MULTIPLY_TILES);
  const char *name = balun_type_names[x->dtype];
  return is_pack ? WORDS(p, "PACK(%s, %d)", name, x->count) : name;
}

const char *balun_statement_words(printer *p, const balun_instr *x) {
  switch (x->kind) {
  case BALUN_STORE:
    return store(p, x);
  case BALUN_FETCH:
    return WORDS(p, "fetch(%s)", address(p, x));
  case BALUN_BARRIER:
    return "barrier()";
  case BALUN_RELEASE:
    return "let_next_kernel_start()";
  case BALUN_AWAIT:
    return "await_previous_kernel()";
  case BALUN_CONTINUE:
    return WORDS(p, "if (!any(%s)) %s", balun_operand_words(p, x->in[0]),
                 p->block->parent ? "break" : p->dialect->leave);
  default:
    return WORDS(p, "const %s v%d = %s", type_of(p, x), x->id, value(p, x));
  }
}
