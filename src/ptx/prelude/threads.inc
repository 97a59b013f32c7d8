// What one thread's values and memory are where the device has threads of its own.

typedef unsigned char u8_t;
typedef unsigned short u16_t;
typedef unsigned u32_t;
typedef int i32_t;
typedef float f32_t;
#if DEVICE_HAS_FLOAT64
typedef double f64_t;
#endif

// PTX may read what it wrote as another type.
typedef u16_t __attribute__((may_alias)) any_u16;
typedef u32_t __attribute__((may_alias)) any_u32;
typedef u64_t __attribute__((may_alias)) any_u64;
typedef u8_t any_u8;

#define UNROLLED _Pragma("unroll")
#define WORD(n) (u32_t)s##n

// Where pointers pass through memory on OpenCL, all are the host's, and are looked up when used.
#ifdef TRUE_ADDRESSES
INLINE u64_t true_address(GLOBAL_SPACE const u64_t *starts, u64_t address) {
  u64_t number = (address - FIRST_HOST_ADDRESS) >> OFFSET_BITS;
  return number < MOST_BUFFERS ? starts[number] + address % ((u64_t)1 << OFFSET_BITS) : address;
}

#undef ADDRESS
#define ADDRESS(n) 0
#define in_global(T, address, offset) \
  (*(GLOBAL_SPACE T *)true_address((GLOBAL_SPACE const u64_t *)TRUE_ADDRESSES, (address) + (offset)))
#define MEMORY_PARAMETERS SHARED_SPACE char *shared, char *own, GLOBAL_SPACE char *TRUE_ADDRESSES,
#define MEMORY_ARGUMENTS shared, own, TRUE_ADDRESSES,
#else
#define in_global(T, address, offset) (*(GLOBAL_SPACE T *)((GLOBAL_SPACE char *)(address) + (offset)))
#define MEMORY_PARAMETERS SHARED_SPACE char *shared, char *own,
#define MEMORY_ARGUMENTS shared, own,
#endif

#define in_shared(T, address, offset) (*(SHARED_SPACE T *)(shared + (i32_t)(address) + (offset)))
#define in_local(T, address, offset) (*(T *)(own + (i32_t)(address) + (offset)))
#define in_table(T, address, offset) (*(TABLE_POINTER T *)(table + (i32_t)(address) + (offset)))

// OpenCL C 1.2 has no generic addresses, so ours carry their space in bits that no real one has.
#define shared_window ((u64_t)0x7e000001 << 32)
#define local_window ((u64_t)0x7e000003 << 32)
#define table_window ((u64_t)0x7e000005 << 32)
#define is_in(window, address) (((address) - (window) + 0x80000000u) >> 32 == 0)
#define read_generic(T, address)                               \
  (is_in(shared_window, address)  ? in_shared(T, address, 0)   \
   : is_in(local_window, address) ? in_local(T, address, 0)    \
                                  : in_global(T, address, 0))

// ---- Warps and barriers in plain terms
//
// Where warps are not the device's own, or not every thread comes to each barrier, all threads run
// in rounds. In each, a thread runs until it needs others, and says at which place. Of a warp's
// threads, those at the earliest place go on together. Barriers count as later than all else, and
// are passed when no thread of the block is short of one.
//
// With MEETS_APART, a shuffle or a vote also gives its mask. It goes on when all members have ended
// or give the same mask, wherever they are, and until then it holds no other lanes back. If all of a
// warp's lanes wait so, a GPU would hang; here the earliest go on.

#define FIRST_BARRIER 0x40000000u
#define ENDED 0xffffffffu

typedef struct turn {
  u32_t goes_on, is_over;
  u32_t present, ballot, taken; // among the lanes at the same place
} turn;

// `board` has two words for each thread, or four with MEETS_APART, and two more.
INLINE turn take_turn(SHARED_SPACE u32_t *board, u32_t place, u32_t members, u32_t offer,
                      u32_t source) {
  SHARED_SPACE u32_t *places = board + 2, *offers = places + THREADS;
  SHARED_SPACE u32_t *masks = offers + THREADS, *ranks = masks + THREADS;
  places[thread] = place;
  offers[thread] = offer;
  if (MEETS_APART)
    masks[thread] = members;
  if (thread == 0)
    board[0] = board[1] = 0;
  barrier();

  u32_t first = thread & ~31u, earliest = place, missing = 0;
  turn t = {0, 0, 0, 0, 0};
  for (u32_t lane = 0; lane < 32 && first + lane < THREADS; lane++) {
    u32_t other = places[first + lane], offered = offers[first + lane];
    u32_t is_here = other == place || (MEETS_APART && members && masks[first + lane] == members);
    earliest = other < earliest ? other : earliest;
    missing |= (u32_t)(!is_here && other != ENDED) << lane;
    t.present |= is_here << lane;
    t.ballot |= (u32_t)(is_here && offered) << lane;
    t.taken = lane == source ? offered : t.taken;
  }

  // Meetings that are complete come first, and those that are not come last before barriers.
  u32_t rank = !MEETS_APART || !members ? place : missing & members ? FIRST_BARRIER / 2 + place : 0;
  if (MEETS_APART)
    ranks[thread] = rank;
  if (place != ENDED)
    board[place < FIRST_BARRIER] = 1;
  barrier();

  if (MEETS_APART) {
    earliest = rank;
    for (u32_t lane = 0; lane < 32 && first + lane < THREADS; lane++)
      earliest = ranks[first + lane] < earliest ? ranks[first + lane] : earliest;
  }
  t.goes_on = place < FIRST_BARRIER ? rank == earliest : place != ENDED && !board[1];
  t.is_over = !board[0] && !board[1];
  barrier();
  return t;
}
