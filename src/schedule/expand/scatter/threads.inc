// The steps of a scatter where lanes are threads. A kernel does some or all of them, on a table
// that starts as zeros and is changed by integer atomics, so that no result depends on their order.
//
// A float is added as a fixed-point number, in LIMBS parts of BITS bits, at a scale that is set by
// the largest term of its own cell. The table holds all sums, and then each cell's peak exponent.

#if IS_LOCAL
  LOCAL_POINTER(u32) table = (LOCAL_POINTER(u32))local;
#define each_of(i, count) for (u32 i = i0; i < (count); i += THREADS)
#else
  POINTER(u32) table = (POINTER(u32))TABLE;
#define each_of(i, count) for (u32 i = i1 * THREADS + i0; i < (count); i += GROUPS * THREADS)
#endif

#ifdef __OPENCL_VERSION__
#define atomicAdd atomic_add
#define atomicMax atomic_max
#endif

#if defined __CUDA_ARCH__ && !IS_LOCAL
#define add_long(at, x) atomicAdd((unsigned long long *)table + (at), (unsigned long long)(x))
#else
#define add_long(at, x)                                                          \
  do {                                                                           \
    const u64 term = (x);                                                        \
    const u32 carry = atomicAdd(table + 2 * (u64)(at), (u32)term) > ~(u32)term;  \
    atomicAdd(table + 2 * (u64)(at) + 1, (u32)(term >> 32) + carry);             \
  } while (0)
#endif

#define ELEMENTS (CELLS * WIDTH)
#define long_at(at) ((i64)((u64)table[2 * (u64)(at) + 1] << 32 | table[2 * (u64)(at)]))
#define peak(at) (table + (u64)2 * LIMBS * ELEMENTS + (at))
#define shift_for(peak) (BITS - 1 - ((int)(peak) - EXPONENT_BIAS))
#define EXPONENT_BIAS 2000
#define NOT_FINITE 4000u

#define place_of(i) ((u32)((POINTER(i32))argument(0))[(i) / WIDTH])
#define each_update(i, at)                                             \
  for (u32 i = i1 * THREADS + i0; i < COUNT * WIDTH; i += GROUPS * THREADS) \
    for (u32 at = place_of(i) * WIDTH + i % WIDTH, lands = place_of(i) < CELLS; lands; lands = 0)

  await_previous_kernel();

#if CLEARS
  each_of (i, ELEMENTS)
    for (u64 word = 0; word < CELL_WORDS; word++)
      table[word * ELEMENTS + i] = 0;
  barrier();
#endif

#if FINDS_PEAKS
  each_update (i, at) {
    const T x = UPDATE(i);
    if (x != 0)
      atomicMax(peak(at), isfinite(x) ? (u32)(ilogb(x) + EXPONENT_BIAS) : NOT_FINITE);
  }
  barrier();
#endif

#if COMBINES
  each_update (i, at) {
    T x = UPDATE(i);
#if LIMBS
    // Beside infinities, the two halves of the sum count those of each sign. A NaN counts as both.
    if (*peak(at) == NOT_FINITE) {
      if (!isfinite(x))
        add_long(at, (u64)!(x > 0) << 32 | (u64)!(x < 0));
      continue;
    }
    x = ldexp(x, shift_for(*peak(at)));
    for (u64 limb = 0; limb < LIMBS; limb++, x = ldexp(x - rint(x), BITS))
      add_long(limb * ELEMENTS + at, (i64)rint(x));
#elif CELL_WORDS == 2
    add_long(at, x);
#elif ADDS
    atomicAdd(table + at, (u32)x);
#else
    atomicMax(table + at, x);
#endif
  }
  barrier();
#endif

#if DELIVERS
  POINTER(T) result = (POINTER(T))RESULT + (IS_LOCAL ? i1 * ELEMENTS : 0);
  each_of (at, ELEMENTS) {
#if LIMBS
    const i64 first = long_at(at);
    const T rest = LIMBS > 1 ? ldexp((T)long_at((u64)ELEMENTS + at), -BITS) : 0;
    const T rising = (u32)first ? bitcast(f32, 0x7f800000u) : 0;
    const T falling = first >> 32 ? bitcast(f32, 0x7f800000u) : 0;
    result[at] = *peak(at) == NOT_FINITE ? rising - falling
                                         : ldexp((T)first + rest, -shift_for(*peak(at)));
#else
    result[at] = CELL_WORDS == 2 ? (T)long_at(at) : (T)table[at];
#endif
  }
#endif
