// Rules for barriers and for what the lanes of a warp do together, all of which comes down to
// ballots and shuffles.
#include <string.h>

#include "ptx/lower/lower.h"

static value on_warp(lowering *l, balun_ptx_opcode opcode, value members, value x, value lane) {
  return balun_ptx_emit(l, (balun_ptx_op){opcode, .in = {members, x, lane}});
}

value balun_ptx_shuffle(lowering *l, value members, value x, value lane) {
  return on_warp(l, BALUN_PTX_SHUFFLE, members, x, lane);
}

static value ballot(lowering *l, value members, value condition) {
  return APPLY(AND, on_warp(l, BALUN_PTX_BALLOT, members, condition, NULL), members);
}

// The members that have not ended.
static value present(lowering *l, value members) {
  return ballot(l, members, word(l, UINT32_MAX));
}

static value active(lowering *l) {
  return on_warp(l, BALUN_PTX_ACTIVE, word(l, UINT32_MAX), NULL, NULL);
}

static value take_members(lowering *l, int number) {
  return take(l, "sync") ? input_word(l, number) : active(l);
}

static void output_pair(lowering *l, value x, value condition) {
  balun_ptx_operand targets[2];
  balun_ptx_split_pair(l, 0, targets);
  balun_ptx_write_operand(l, &targets[0], type_named("b32"), x);
  balun_ptx_write_operand(l, &targets[1], type_named("pred"), condition);
}

// ---- Barriers

static void check_whole_block(lowering *l, int number) {
  int threads = (int)balun_round_up(balun_ptx_count_threads(l->request), BALUN_PTX_WARP);
  const balun_ptx_operand *count = balun_ptx_operand_at(l, number);
  if (count->kind != BALUN_PTX_INTEGER || count->number != (uint64_t)threads)
    balun_ptx_refuse(l, "a barrier for part of a block is not supported");
}

// Counts the threads in a word of shared memory, once all have read the count before.
static void reduce_at_barrier(lowering *l, bool is_aligned) {
  enum { POPC, AND, OR };
  int operation = balun_ptx_take_one_of(l, "popc and or"), last = l->at->operands.count - 1;
  const balun_ptx_type *type = balun_ptx_take_type(l, "pu");
  if (last > 2)
    check_whole_block(l, 2);
  if (last < 2)
    balun_ptx_malformed(l, "it has too few operands");

  balun_ptx_barrier(l, is_aligned);
  balun_ptx_store(l, balun_ptx_shared_scratch(l), 0, 4, word(l, 0));
  balun_ptx_barrier(l, is_aligned);
  value vote = input(l, last, type_named("pred"));
  vote = WITH(AND, operation == AND ? invert(l, vote) : vote, 1);
  balun_ptx_access(l, balun_ptx_shared_scratch(l),
                   (balun_ptx_op){BALUN_PTX_ATOMIC, .in = {NULL, vote}, .text = "add",
                                  .size_bytes = 4, .native = "add.u32"});
  balun_ptx_barrier(l, is_aligned);

  value count = balun_ptx_load(l, balun_ptx_shared_scratch(l), 0, 4), none = WITH(EQUAL, count, 0);
  output(l, type, operation == POPC ? count : operation == AND ? none : invert(l, none));
}

static void lower_barrier(lowering *l) {
  bool is_aligned = take(l, "aligned") || strcmp(l->name, "bar") == 0;
  balun_ptx_ignore(l, "cta sync");
  if (take(l, "warp")) {
    on_warp(l, BALUN_PTX_MEET, input_word(l, 0), NULL, NULL);
  } else if (take(l, "red")) {
    reduce_at_barrier(l, is_aligned);
  } else {
    if (l->at->operands.count > 1)
      check_whole_block(l, 1);
    balun_ptx_barrier(l, is_aligned);
  }
}

// ---- Shuffles and votes

static void lower_shfl(lowering *l) {
  enum { UP, DOWN, BUTTERFLY, INDEX };
  int mode = balun_ptx_take_one_of(l, "up down bfly idx");
  value x = input(l, 1, balun_ptx_take_type(l, "b")), members = take_members(l, 4);
  if (mode < 0 || x->is_wide)
    balun_ptx_malformed(l, "it needs a mode and .b32");

  value lane = balun_ptx_lane(l), b = WITH(AND, input_word(l, 2), 31), c = input_word(l, 3);
  value segment = balun_ptx_field(l, c, 8, 5, false), within = invert(l, segment);
  value first = APPLY(AND, lane, segment);
  value bound = APPLY(OR, first, APPLY(AND, WITH(AND, c, 31), within));
  value source = mode == UP          ? APPLY(SUB, lane, b)
                 : mode == DOWN      ? APPLY(ADD, lane, b)
                 : mode == BUTTERFLY ? APPLY(XOR, lane, b)
                                     : APPLY(OR, first, APPLY(AND, b, within));

  value is_outside = mode == UP ? APPLY(LESS, source, bound) : APPLY(LESS, bound, source);
  output_pair(l, balun_ptx_shuffle(l, members, x, APPLY(CHOOSE, is_outside, lane, source)),
              invert(l, is_outside));
}

static void lower_vote(lowering *l) {
  enum { ALL, ANY, UNIFORM, BALLOT };
  int mode = balun_ptx_take_one_of(l, "all any uni ballot");
  const balun_ptx_type *type = balun_ptx_take_type(l, "pb");
  value members = take_members(l, 2), condition = input(l, 1, type_named("pred"));

  value ayes = ballot(l, members, mode == ALL ? invert(l, condition) : condition);
  value answer = mode == BALLOT ? ayes : WITH(EQUAL, ayes, 0);
  if (mode == UNIFORM)
    answer = APPLY(OR, answer, APPLY(EQUAL, ayes, present(l, members)));
  output(l, type, mode == ANY ? invert(l, answer) : answer);
}

static void lower_activemask(lowering *l) {
  output(l, balun_ptx_take_type(l, "b"), active(l));
}

static void lower_elect(lowering *l) {
  value members = present(l, take_members(l, 1));
  value leader = APPLY(CLZ, APPLY(REVERSE, members));
  output_pair(l, leader, APPLY(EQUAL, leader, balun_ptx_lane(l)));
}

// ---- Instructions that look at every lane

static value of_lane(lowering *l, value members, value x, int lane) {
  if (!x->is_wide)
    return balun_ptx_shuffle(l, members, x, word(l, (uint32_t)lane));
  value low = of_lane(l, members, APPLY(LOW, x), lane);
  return APPLY(JOIN, low, of_lane(l, members, APPLY(HIGH, x), lane));
}

static void lower_match(lowering *l) {
  bool wants_all = balun_ptx_take_one_of(l, "any all") == 1;
  value x = input(l, 1, balun_ptx_take_type(l, "b")), members = take_members(l, 2);
  value here = present(l, members), same = word(l, 0);
  for (int lane = 0; lane < BALUN_PTX_WARP; lane++)
    same = APPLY(OR, WITH(AND, APPLY(EQUAL, x, of_lane(l, members, x, lane)), 1U << lane), same);

  same = APPLY(AND, same, here);
  value all_agree = APPLY(EQUAL, same, here);
  output_pair(l, wants_all ? APPLY(AND, same, all_agree) : same, all_agree);
}

static void lower_redux(lowering *l) {
  enum { ADD, AND, OR, XOR, MIN, MAX };
  static const balun_ptx_opcode functions[] = {BALUN_PTX_ADD, BALUN_PTX_AND, BALUN_PTX_OR,
                                               BALUN_PTX_XOR};
  int operation = balun_ptx_take_one_of(l, "add and or xor min max");
  const balun_ptx_type *type = balun_ptx_take_type(l, "bus");
  if (operation < 0 || type->bits != 32)
    balun_ptx_malformed(l, "it needs an operation and 32 bits");

  value x = input(l, 1, type), members = take_members(l, 2), here = present(l, members);
  value total = operation == ADD || operation == XOR ? word(l, 0) : x;
  for (int lane = 0; lane < BALUN_PTX_WARP; lane++) {
    value y = of_lane(l, members, x, lane);
    value next = operation == MIN ? balun_ptx_least(l, total, y, type->kind == 's')
                 : operation == MAX
                     ? balun_ptx_most(l, total, y, type->kind == 's')
                     : balun_ptx_apply(l, functions[operation], 2, (value[]){total, y});
    total = APPLY(CHOOSE, balun_ptx_field(l, here, lane, 1, true), next, total);
  }
  output(l, type, total);
}

const balun_ptx_rule balun_ptx_warp_rules[] = {
    {"bar", lower_barrier}, {"barrier", lower_barrier},       {"shfl", lower_shfl},
    {"vote", lower_vote},   {"activemask", lower_activemask}, {"elect", lower_elect},
    {"match", lower_match}, {"redux", lower_redux},           {0},
};
