// Runs blocks of the grid on a CPU. A block's warps take turns, each until it pauses or ends, and
// those at a barrier go on once none has merely yielded. The call's local memory holds the
// frames, then each thread's local memory, and then the block's shared memory.

void KERNEL(void *const *pointers, const int *scalars, int first, int end, char *memory) {
  enum { KEPT_WARPS = PAUSES ? WARPS : 1 };
  u64_t own_bytes = (u64_t)WARP_LANES * LOCAL_BYTES, own = (u64_t)memory + (u64_t)FRAMES * FRAME_BYTES;
  u64_t shared = own + (KEPT_WARPS * own_bytes + 127) / 128 * 128;

  for (int group = first; group < end; group++) {
    unsigned char progress[WARPS];
    for (int w = 0; w < KEPT_WARPS; w++) {
      ((frame *)(memory + w * FRAME_BYTES))->resume = 0;
      progress[w] = YIELDED;
    }

    for (int due = YIELDED, next; due != ENDED; due = next) {
      next = ENDED;
      for (int turn = 0; turn < WARPS; turn++) {
        // Many kernels lack a barrier between all reading a value and warp 0 reusing its place. A
        // GPU hides that race, and so does letting warp 0 leave a barrier last.
        int w = due == YIELDED ? turn : WARPS - 1 - turn;
        int kept = PAUSES ? w : 0;
        if (!PAUSES || progress[w] == due)
          progress[w] = run_warp((frame *)(memory + kept * FRAME_BYTES), pointers, scalars, group,
                                 w * WARP_LANES, shared, own + kept * own_bytes);
        next = progress[w] > next ? progress[w] : next;
      }
    }
  }
}
