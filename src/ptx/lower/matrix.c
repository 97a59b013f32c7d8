// Rules for matrices that are spread over a warp. Four lanes in a row, a quad, hold one row of an
// 8 x 8 tile of 16-bit numbers, or of 8 x 16 bytes, in one register each. A lane fetches the rows
// and columns that it needs by shuffles.
#include "ptx/lower/lower.h"

static value from_lane(lowering *l, value x, value lane) {
  value taken = balun_ptx_shuffle(l, word(l, UINT32_MAX), x, lane);
  taken->is_aligned = true;
  return taken;
}

static value register_at(lowering *l, int number, int part, int count) {
  balun_ptx_operand x = balun_ptx_part(l, balun_ptx_operand_at(l, number), part, count);
  return balun_ptx_read_operand(l, &x, type_named("b32"));
}

static void write_registers(lowering *l, const value *x, int count) {
  for (int i = 0; i < count; i++) {
    balun_ptx_operand target = balun_ptx_part(l, balun_ptx_operand_at(l, 0), i, count);
    balun_ptx_write_operand(l, &target, type_named("b32"), x[i]);
  }
}

// ---- Loads

// Lane 8 t + r gives the address of row r of tile t.
static value load_from_row(lowering *l, balun_ptx_address rows, int tile, value row,
                           value offset_bytes, int size_bytes) {
  rows.base = APPLY(ADD, from_lane(l, rows.base, WITH(ADD, row, 8 * tile)), offset_bytes);
  return balun_ptx_load(l, rows, 0, size_bytes);
}

static void lower_ldmatrix(lowering *l) {
  int count = 1 << balun_max(balun_ptx_take_one_of(l, "x1 x2 x4"), 0);
  bool is_transposed = take(l, "trans");
  balun_ptx_ignore(l, "sync aligned m8n8 b16");
  balun_ptx_address rows = balun_ptx_address_at(l, 1, balun_ptx_take_space(l));
  if (rows.base->is_wide)
    rows.base = APPLY(LOW, APPLY(SUB, rows.base, balun_ptx_window(l, BALUN_PTX_SHARED)));
  rows.space = BALUN_PTX_SHARED;

  value lane = balun_ptx_lane(l), quad = WITH(SHR, lane, 2),
        pair = WITH(SHL, WITH(AND, lane, 3), 1);
  value tiles[4];
  for (int t = 0; t < count; t++) {
    if (is_transposed) {
      value column = WITH(SHL, quad, 1), low = load_from_row(l, rows, t, pair, column, 2);
      value high = load_from_row(l, rows, t, WITH(ADD, pair, 1), column, 2);
      tiles[t] = APPLY(OR, low, WITH(SHL, high, 16));
    } else {
      tiles[t] = load_from_row(l, rows, t, quad, WITH(SHL, pair, 1), 4);
    }
  }
  write_registers(l, tiles, count);
}

// ---- Products

typedef struct product {
  const balun_ptx_type *d, *a, *b, *c;
  int depth;     // in tiles
  value sums[4]; // for this lane's two columns in row `quad`, and then in row `quad` + 8
} product;

static value factor(lowering *l, const balun_ptx_type *type, value x, int number) {
  x = balun_ptx_field(l, x, number * type->bits, type->bits, type->kind == 's');
  return type->kind == 'f' ? balun_ptx_promote(l, type, x) : x;
}

static value add_products(lowering *l, const product *p, value sum, value a, value b) {
  for (int i = 0; i < 32 / p->a->bits; i++) {
    value x = factor(l, p->a, a, i), y = factor(l, p->b, b, i);
    sum = p->a->kind == 'f' ? APPLY(FMA, x, y, sum) : APPLY(ADD, sum, APPLY(MUL, x, y));
  }
  return sum;
}

static void accumulate(lowering *l, product *p, int tile, int holder) {
  value lane = balun_ptx_lane(l), in_row = WITH(ADD, WITH(AND, lane, 28), holder);
  value in_column = WITH(ADD, WITH(SHL, WITH(AND, lane, 3), 3), holder), rows[2], columns[2];
  for (int i = 0; i < 2; i++) {
    rows[i] = from_lane(l, register_at(l, 1, 2 * tile + i, 2 * p->depth), in_row);
    columns[i] = from_lane(l, register_at(l, 2, tile, p->depth), WITH(ADD, in_column, 4 * i));
  }
  for (int i = 0; i < 4; i++)
    p->sums[i] = add_products(l, p, p->sums[i], rows[i / 2], columns[i % 2]);
}

static product take_product(lowering *l) {
  int shape = balun_ptx_take_one_of(l, "m16n8k8 m16n8k16 m16n8k32");
  balun_ptx_ignore(l, "sync aligned");
  if (shape < 0 || !take(l, "row") || !take(l, "col"))
    balun_ptx_refuse(l, "this shape is not supported");

  product p = {.d = balun_ptx_take_type(l, "sf")};
  p.a = balun_ptx_take_type(l, "usf");
  p.b = balun_ptx_take_type(l, "usf");
  p.c = balun_ptx_take_type(l, "sf");
  p.depth = (8 << shape) * p.a->bits / 128;
  bool is_float = p.a->kind == 'f';
  if (p.a->bits != (is_float ? 16 : 8) || p.a->count > 1 || p.b->bits != p.a->bits || p.depth < 1 ||
      p.depth > 2 || p.c->bits > 32 || p.d->bits > 32)
    balun_ptx_refuse(l, "these types are not supported");
  return p;
}

static void lower_mma(lowering *l) {
  product p = take_product(l);
  for (int i = 0; i < 4; i++)
    p.sums[i] = p.c->bits == 32 ? register_at(l, 3, i, 4)
                                : factor(l, p.c, register_at(l, 3, i / 2, 2), i % 2);
  for (int tile = 0; tile < p.depth; tile++)
    for (int holder = 0; holder < 4; holder++)
      accumulate(l, &p, tile, holder);

  for (size_t i = 0; i < 2 && p.d->bits < 32; i++)
    p.sums[i] = APPLY(OR, balun_ptx_demote(l, p.d, p.sums[2 * i]),
                      WITH(SHL, balun_ptx_demote(l, p.d, p.sums[2 * i + 1]), 16));
  write_registers(l, p.sums, p.d->bits < 32 ? 2 : 4);
}

const balun_ptx_rule balun_ptx_matrix_rules[] = {
    {"ldmatrix", lower_ldmatrix}, {"mma", lower_mma}, {0}};
