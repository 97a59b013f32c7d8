// Runs a warp whose lanes may meet from different places. When some of them have to wait for others
// that are elsewhere, the warp breaks into two pieces, each with a copy of the frame. A piece runs
// as a warp of fewer lanes would, and stays on its own. The first frame also speaks for all.

#define piece(i) ((frame *)((char *)first + (u64_t)(i) * WARPS * FRAME_BYTES))
#define EACH_PIECE(f) for (u32_t i = 0; i < first->n_pieces && (f = piece(i)); i++)

RARE frame *break_off(frame *first, frame *f, u32_t lanes) {
  frame *rest = piece(first->n_pieces++);
  __builtin_memcpy(rest, f, sizeof *f);
  rest->everyone = lanes;
  f->everyone ^= lanes;
  return rest;
}

// Lanes are ready when each member of their mask has ended, or waits with the same mask. If none is
// ready and none can still come, a GPU would hang; here they all go on.
RARE int end_meetings(frame *first, int more_may_come) {
  WHOLE_WARP(u32) members = {0};
  __typeof__(first->offers) offers = {0};
  u32_t waiting = 0, ready = 0;
  frame *f;
  EACH_PIECE(f) {
    if (f->state != AT_MEETING)
      continue;
    waiting |= f->everyone;
    EACH_OF(f->everyone) members.lanes[l] = f->members.lanes[l], offers.lanes[l] = f->offers.lanes[l];
  }

  EACH_OF(waiting) {
    u32_t alike = 0;
    EACH(alike |= bits_of(holds(members.parts[k] == members.lanes[l])) << k * LANES)
    ready |= (u32_t)!(members.lanes[l] & first->alive & ~(alike & waiting)) << l;
  }
  ready = ready || more_may_come ? ready : waiting;

  EACH_PIECE(f) {
    if (f->state != AT_MEETING || !(f->everyone & ready))
      continue;
    if (f->everyone & ~ready)
      break_off(first, f, f->everyone & ~ready);
    f->state = READY;
    f->offers = offers;
    f->met = ready;
  }
  return ready != 0;
}

INLINE int run_pieces(frame *first, void *const *pointers, const int *scalars, u32_t group,
                      u32_t thread, u64_t shared, u64_t local_window) {
  if (!first->resume) {
    first->everyone = first->alive = lanes_from(thread);
    first->n_pieces = 1;
    first->state = first->progress = YIELDED;
  }

  for (u32_t due = first->progress;; due = READY) {
    u32_t states = 0;
    frame *f;
    EACH_PIECE(f) {
      if (f->state == due || f->state == READY) {
        f->alive = first->alive;
        f->state = run_warp(f, pointers, scalars, group, thread, shared, local_window);
        if (f->state == ENDED)
          first->alive &= ~f->everyone;
        else if (f->state != YIELDED && f->m != f->everyone)
          break_off(first, f, f->everyone ^ f->m)->state = READY;
      }
      states |= 1 << f->state;
    }

    int has_yielded = states >> YIELDED & 1;
    if (!(states >> AT_MEETING & 1) || !end_meetings(first, has_yielded))
      return first->progress = has_yielded ? YIELDED : first->alive ? AT_BARRIER : ENDED;
  }
}

#define run_warp run_pieces
