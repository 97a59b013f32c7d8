// The passes from a kernel's PTX to its source, and the choice of how a CPU groups its threads.
#include "base/numbers.h"
#include "ptx/code.h"

balun_ptx_extras balun_ptx_extras_of(const uint32_t grid[3], size_t shared_bytes) {
  balun_ptx_extras extras = {.grid = {grid[0], grid[1], grid[2]},
                             .shared_bytes = (uint32_t)shared_bytes};
  for (int i = 0; i < 2; i++) {
    extras.shift[i] = grid[i] > 1 ? 63 - __builtin_clz(grid[i] - 1) : 31;
    extras.reciprocal[i] = (uint32_t)((((uint64_t)1 << extras.shift[i]) + grid[i] - 1) / grid[i]);
  }
  return extras;
}

bool balun_ptx_any(const balun_ptx_code *code, int first, int last,
                   bool (*test)(const balun_ptx_op *op)) {
  for (int i = first; i <= last; i++)
    BALUN_EACH (op, code->blocks.items[i]->ops)
      if (test(*op))
        return true;
  return false;
}

static bool is_on_warp(const balun_ptx_op *op) {
  return op->opcode >= BALUN_PTX_MEET;
}

// Older code counts on a warp's lanes being in step when they share volatile memory.
bool balun_ptx_needs_warp(const balun_ptx_op *op) {
  return is_on_warp(op) || (op->is_volatile && op->space == BALUN_PTX_SHARED);
}

// ---- Threads that wait for each other in loops

static bool may_take_lock(const balun_ptx_op *op) {
  return op->opcode == BALUN_PTX_COMPARE_SWAP ||
         (op->opcode == BALUN_PTX_ATOMIC && op->is_volatile);
}

static bool stores(const balun_ptx_op *op) {
  return op->opcode == BALUN_PTX_STORE;
}

static bool is_volatile_load(const balun_ptx_op *op) {
  return op->opcode == BALUN_PTX_LOAD && op->is_volatile;
}

// Makes loops that may be waiting for another thread give way to it. Returns whether there are any.
static bool yield_in_waiting_loops(balun_ptx_code *code) {
  bool found = false;
  BALUN_EACH (item, code->blocks) {
    balun_ptx_block *b = *item;
    int first = b->loop_start ? b->loop_start->id : b->id;
    if (balun_ptx_any(code, first, b->id - 1, may_take_lock) ||
        (balun_ptx_any(code, first, b->id - 1, is_volatile_load) &&
         !balun_ptx_any(code, first, b->id - 1, stores))) {
      b->ending = BALUN_PTX_YIELD;
      found = true;
    }
  }
  return found;
}

// ---- Vectors

static void choose_vectors(balun_ptx_code *code) {
  const balun_ptx_request *request = code->request;
  int lanes = (int)balun_max(request->target->subgroup_lanes / (code->has_float64 ? 2 : 1), 4);

  // A vector that spans two rows of the block would have no affine values.
  bool has_rows = request->block[1] * request->block[2] > 1;
  if (has_rows && lanes == 16 && request->block[0] % 16 == 8)
    lanes = 8;
  code->vector_lanes = lanes;

  // Under a mask, the lane that holds a lock would wait for those that want it.
  bool waits = yield_in_waiting_loops(code);
  bool is_alone = waits && !balun_ptx_any(code, 0, code->blocks.count - 1, is_on_warp);
  code->warp_lanes = is_alone ? 1 : BALUN_PTX_WARP;
}

// ---- A custom op's variables, which a GPU holds in a table of constants

static bool is_in_table(const balun_ptx_op *op, const bool *ops, const bool *variables) {
  if (op->opcode == BALUN_PTX_WINDOW)
    return op->space == BALUN_PTX_TABLE;
  if (op->opcode == BALUN_PTX_GET)
    return variables[op->variable->id];
  if (op->opcode == BALUN_PTX_SUB)
    return ops[op->in[0]->id] && !ops[op->in[1]->id];

  bool passes_on =
      op->opcode == BALUN_PTX_ADD || op->opcode == BALUN_PTX_CHOOSE || op->opcode == BALUN_PTX_SET;
  for (int i = 0; passes_on && i < op->n_in; i++)
    if (ops[op->in[i]->id])
      return true;
  return false;
}

// Follows the table's address through sums, choices and registers.
static void refuse_changes_to_table(const balun_ptx_code *code) {
  bool *ops = BALUN_NEW(code->arena, bool, code->n_ops);
  bool *variables = BALUN_NEW(code->arena, bool, code->n_variables);

  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    BALUN_EACH (b, code->blocks) {
      BALUN_EACH (item, (*b)->ops) {
        const balun_ptx_op *op = *item;
        bool writes = op->opcode >= BALUN_PTX_STORE && op->opcode <= BALUN_PTX_COMPARE_SWAP;
        if (writes && ops[op->in[0]->id])
          balun_throw(code->arena, BALUN_UNSUPPORTED,
                      "%s: a custom op cannot change a __device__ variable on this device",
                      code->request->kernel->file);

        if (ops[op->id] || !is_in_table(op, ops, variables))
          continue;
        ops[op->id] = has_grown = true;
        if (op->opcode == BALUN_PTX_SET)
          variables[op->variable->id] = true;
      }
    }
  }
}

// ---- The passes

balun_ptx_translation balun_ptx_measure(balun_arena *arena, const balun_ptx_request *request) {
  balun_ptx_translation out = {0};
  balun_ptx_code code = {.arena = arena, .request = request, .out = &out};
  balun_ptx_lower(&code);
  return out;
}

balun_ptx_translation balun_ptx_translate(balun_arena *arena, const balun_ptx_request *request) {
  balun_ptx_translation out = {0};
  balun_ptx_code code = {.arena = arena, .request = request, .out = &out};
  bool on_threads = request->target->lanes_are_threads;

  balun_ptx_lower(&code);
  if (on_threads && code.uses_window[BALUN_PTX_TABLE])
    refuse_changes_to_table(&code);
  balun_ptx_order_blocks(&code);
  if (!on_threads)
    choose_vectors(&code);
  balun_ptx_find_live(&code);
  balun_ptx_find_shapes(&code);
  if (!balun_ptx_is_nvidia(request->target))
    balun_ptx_find_meetings(&code);
  if (request->host_addresses)
    balun_ptx_find_stored_pointers(&code);

  balun_text text = {.arena = arena};
  (on_threads ? balun_ptx_print_threads : balun_ptx_print_vectors)(&code, &text);
  out.source = text.data;
  return out;
}
