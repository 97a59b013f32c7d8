// Finds whether lanes of a warp may have to meet from different places in a kernel.
//
// A warp runs its earliest block while its other lanes wait at later ones. That is right as long as
// those have no part in a shuffle, a vote or a barrier that the running lanes come to. Since Volta
// they may: through another such instruction, or through the same one in another pass of a loop.
// Where that cannot be ruled out, the printers add what lets lanes wait for each other anywhere.
#include "ptx/code.h"

bool balun_ptx_is_meeting(const balun_ptx_op *op) {
  return op->opcode >= BALUN_PTX_MEET && op->opcode != BALUN_PTX_ACTIVE &&
         op->in[0]->opcode != BALUN_PTX_ACTIVE;
}

// ---- What lies ahead of a block

enum {
  MEETING = 1, // before any barrier, past which lanes could not come back for it
  WORK = 2,    // anything that other threads could notice
};

static bool is_work(const balun_ptx_op *op) {
  return op->opcode >= BALUN_PTX_LOAD;
}

static uint8_t *look_ahead(const balun_ptx_code *code) {
  uint8_t *ahead = BALUN_NEW(code->arena, uint8_t, code->blocks.count);
  for (int i = 0; i < code->blocks.count; i++) {
    if (balun_ptx_any(code, i, i, balun_ptx_is_meeting))
      ahead[i] |= MEETING;
    if (balun_ptx_any(code, i, i, is_work) || code->blocks.items[i]->ending == BALUN_PTX_BARRIER)
      ahead[i] |= WORK;
  }

  for (bool changed = true; changed;) {
    changed = false;
    for (int i = code->blocks.count - 1; i >= 0; i--) {
      const balun_ptx_block *b = code->blocks.items[i];
      uint8_t before = ahead[i];
      for (int k = 0; k < balun_ptx_count_next(b); k++)
        ahead[i] |= ahead[b->next[k]->id] & (b->ending == BALUN_PTX_BARRIER ? WORK : UINT8_MAX);
      changed |= ahead[i] != before;
    }
  }
  return ahead;
}

// ---- What a block must not overtake

static bool exchanges(const balun_ptx_op *op) {
  return balun_ptx_is_meeting(op) && !op->is_aligned;
}

static bool orders_memory(const balun_ptx_op *op) {
  return op->opcode == BALUN_PTX_MEET;
}

// Threads that take turns pass a barrier only when all have come to one.
static uint8_t awaited_by(const balun_ptx_code *code, const balun_ptx_block *b) {
  if (balun_ptx_any(code, b->id, b->id, orders_memory) ||
      (b->ending == BALUN_PTX_BARRIER && code->vector_lanes))
    return WORK;
  return balun_ptx_any(code, b->id, b->id, exchanges) ? MEETING : 0;
}

static bool may_meet_apart(const balun_ptx_code *code) {
  const uint8_t *ahead = look_ahead(code);
  BALUN_EACH (b, code->blocks) {
    uint8_t awaited = awaited_by(code, *b);
    for (int i = (*b)->id; awaited && i < code->blocks.count; i++)
      if (balun_ptx_has((*b)->waiting, i) && ahead[i] & awaited)
        return true;
  }
  return false;
}

void balun_ptx_find_meetings(balun_ptx_code *code) {
  code->meets_apart = may_meet_apart(code);
  if (!code->meets_apart)
    return;

  BALUN_EACH (item, code->blocks) {
    balun_ptx_block *b = *item;
    b->has_meeting = balun_ptx_any(code, b->id, b->id, balun_ptx_is_meeting);
    if (b->has_meeting)
      BALUN_EACH (v, code->slots)
        (*v)->outlasts_pause |=
            balun_ptx_has(b->live, (*v)->slot) || balun_ptx_is_held(code, b, *v);
  }
}
