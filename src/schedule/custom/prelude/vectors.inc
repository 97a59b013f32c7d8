// More words for dynamic tapes, where lanes are a vector. A set of lanes is the bits of an integer.
// Inside a parallel block, `vector` counts the vectors and `active` has the lanes in use.

#define PARTS LANES
#define ALL_LANES ((1u << LANES) - 1)
#define first_lanes(n) ((n) >= LANES ? ALL_LANES : (1u << (n)) - 1)
#define likely(c) __builtin_expect(!!(c), 1)
#define each_vector(first, count) \
  _Pragma("GCC unroll 1") for (index vector = 0, first = 0; first < (count); vector++, first += LANES)

#define x86_of_two(T, instruction, a, b) \
  ({ T a_ = (a), b_ = (b), c_; __asm__(instruction " %2, %1, %0" : "=v"(c_) : "v"(a_), "vm"(b_)); c_; })

// GCC does not see that a blend by a comparison is one instruction.
#ifdef __AVX2__
#undef min_i
#undef max_i
#define extreme(T, name, a, b, otherwise)                                   \
  (sizeof(T##_t) != 4 ? (otherwise)                                         \
   : (T##_t)-1 < 0    ? x86_of_two(T, "vp" name "sd", a, b)                 \
                      : x86_of_two(T, "vp" name "ud", a, b))
#define min_i(T, a, b) extreme(T, "min", a, b, blend(T, (a) < (b), a, b))
#define max_i(T, a, b) extreme(T, "max", a, b, blend(T, (a) < (b), b, a))
#endif

#if defined __AVX512VL__
#define bits_of(c) mask_of(c)
#elif defined __AVX2__
#define bits_of(c) any(c)
#else
#define bits_of(c) \
  ({ b32 c_ = (c); unsigned bits_ = 0; for (int l = 0; l < LANES; l++) bits_ |= c_[l] & 1u << l; bits_; })
#endif

// GCC would take the comparison's mask to a vector and back.
#ifdef __AVX512VL__
#define lanes_off(at, run) \
  ({ unsigned short k_; __asm__("vpcmpneqd %2, %1, %0" : "=k"(k_) : "v"(at), "v"(run)); k_; })
#else
#define lanes_off(at, run) bits_of((at) != (run))
#endif

// ---- Memory. Lanes that are not asked for load anything.

#define fits(at, lanes, size) ((size) >= (lanes) && (unsigned)(at) <= (unsigned)((size) - (lanes)))

// These are out of line, which keeps the kernel small. An index outside the buffer is left out.
#define BY_LANE(bytes, type)                                                                     \
  static __attribute__((noinline, unused)) void load_##bytes(const type *array, unsigned size,   \
                                                    const i32 *at, unsigned lanes, type *out) {  \
    for (int l = 0; l < LANES; l++)                                                              \
      out[l] = lanes >> l & 1 && (unsigned)(*at)[l] < size ? array[(*at)[l]] : 0;                \
  }                                                                                              \
  static __attribute__((noinline, unused)) void store_##bytes(type *array, unsigned size,        \
                                                const i32 *at, unsigned lanes, const type *in) { \
    for (; lanes; lanes &= lanes - 1)                                                            \
      if ((unsigned)(*at)[__builtin_ctz(lanes)] < size)                                          \
        array[(*at)[__builtin_ctz(lanes)]] = in[__builtin_ctz(lanes)];                           \
  }

BY_LANE(1, u8_t)
BY_LANE(2, u16_t)
BY_LANE(4, u32_t)
BY_LANE(8, u64_t)

#define by_lane(verb, T, ...)                       \
  (sizeof(T##_t) == 1   ? verb##_1(__VA_ARGS__)     \
   : sizeof(T##_t) == 2 ? verb##_2(__VA_ARGS__)     \
   : sizeof(T##_t) == 4 ? verb##_4(__VA_ARGS__)     \
                        : verb##_8(__VA_ARGS__))

#define load_by_lane(T, array, size, at, lanes)                                   \
  ({                                                                              \
    T each_;                                                                      \
    const i32 places_ = (at);                                                     \
    by_lane(load, T, (const void *)(array), size, &places_, lanes, (void *)&each_); \
    each_;                                                                        \
  })

#define store_by_lane(T, array, size, at, lanes, value)                            \
  do {                                                                             \
    const T each_ = (value);                                                       \
    const i32 places_ = (at);                                                      \
    by_lane(store, T, (void *)(array), size, &places_, lanes, (const void *)&each_); \
  } while (0)

#define load_inner_run(T, array, size, first, lanes) ((T)load_vector(T, array, first, 0))
#define load_run(T, array, size, first, lanes)                           \
  (likely(fits(first, LANES, size)) ? (T)load_vector(T, array, first, 0) \
                                    : load_by_lane(T, array, size, i0 + (int)(first), lanes))

// Indices that stay near the first one are served from two vectors.
#define load_any(T, array, size, at, lanes)                                                     \
  ({                                                                                            \
    const i32 at_ = (at), ahead_ = at_ - at_[0];                                                \
    const unsigned lanes_ = (lanes);                                                            \
    likely(fits(at_[0], LANES, size) && !(lanes_off(ahead_, i0) & lanes_))                      \
        ? (T)load_vector(T, array, at_[0], 0)                                                   \
    : fits(at_[0], 2 * LANES, size) && !(bits_of((u32)ahead_ >= 2 * LANES) & lanes_)            \
        ? pick(T, (T)load_vector(T, array, at_[0], 0), (T)load_vector(T, array, at_[0], LANES), \
               ahead_)                                                                          \
        : load_by_lane(T, array, size, at_, lanes_);                                            \
  })

#ifdef __AVX512VL__
#define can_store(T, lanes) (sizeof(T) >= 16)
#define store_some(T, array, first, lanes, value) store_masked(T, array, first, 0, value, lanes)
#else
#define can_store(T, lanes) ((lanes) == ALL_LANES)
#define store_some(T, array, first, lanes, value) store_vector(T, array, first, 0, value)
#endif

#define store_either(T, array, size, first, at, is_run, lanes, value) \
  do {                                                                \
    const T value_ = (value);                                         \
    const unsigned lanes_ = (lanes);                                  \
    if (likely((is_run) && can_store(T, lanes_)))                     \
      store_some(T, array, first, lanes_, value_);                    \
    else if (lanes_)                                                  \
      store_by_lane(T, array, size, at, lanes_, value_);              \
  } while (0)

#define store_inner_run(T, array, size, first, lanes, value) \
  store_either(T, array, size, first, i0 + (int)(first), 1, lanes, value)
#define store_run(T, array, size, first, lanes, value) \
  store_either(T, array, size, first, i0 + (int)(first), fits(first, LANES, size), lanes, value)
#define store_any(T, array, size, at, lanes, value)                                         \
  store_either(T, array, size, (at)[0], at,                                                 \
               fits((at)[0], LANES, size) && !(lanes_off((at) - (at)[0], i0) & lanes_), lanes, value)

// ---- Pairs, as two int16

typedef short halves __attribute__((vector_size(sizeof(u32))));

#define pair_of(low, high) (((u32)(low) & 0xffff) | (u32)(high) << 16)
#define pair_constant(fixed, halves) splat(u32, fixed)
#define pair_low(a) convert(f32, (i32)((a) << 16) >> 16)
#define pair_high(a) convert(f32, (i32)(a) >> 16)
#define pair_add(a, b) ((u32)((halves)(a) + (halves)(b)))
#define pair_subtract(a, b) ((u32)((halves)(a) - (halves)(b)))
#define pair_ramp(a) pair_max(a, (u32){0})

#ifdef __AVX2__
// Volatile, because taking it again is cheaper than keeping it.
#define pair_abs(a) ({ u32 r_; __asm__ volatile("vpabsw %1, %0" : "=v"(r_) : "v"(a)); r_; })
#define pair_min(a, b) x86_of_two(u32, "vpminsw", a, b)
#define pair_max(a, b) x86_of_two(u32, "vpmaxsw", a, b)
#define pair_scale(a, fixed, half) x86_of_two(u32, "vpmulhrsw", a, (u32)((halves){0} + (fixed)))
#elif defined __aarch64__ && LANES == 4
#define neon_pairs(instruction, a, b) \
  ({ u32 r_; __asm__(instruction " %0.8h, %1.8h, %2.8h" : "=w"(r_) : "w"(a), "w"(b)); r_; })
#define pair_abs(a) neon_pairs("sabd", a, (u32){0})
#define pair_min(a, b) neon_pairs("smin", a, b)
#define pair_max(a, b) neon_pairs("smax", a, b)
#define pair_scale(a, fixed, half) neon_pairs("sqrdmulh", a, (u32)((halves){0} + (fixed)))
#else
#define pair_abs(a) pair_signed(a, a)
#define pair_choice(c, a, b) ({ u32 c_ = (u32)(c); (c_ & (a)) | (~c_ & (b)); })
#define pair_min(a, b) ({ u32 a_ = (a), b_ = (b); pair_choice((halves)a_ < (halves)b_, a_, b_); })
#define pair_max(a, b) ({ u32 a_ = (a), b_ = (b); pair_choice((halves)a_ < (halves)b_, b_, a_); })
#define scaled_number(a, fixed) ((u32)((((i32)(a) >> 16) * (fixed) + 0x4000) >> 15))
#define pair_scale(a, fixed, half) \
  ((scaled_number((a) << 16, fixed) & 0xffff) | scaled_number(a, fixed) << 16)
#endif

#ifdef __AVX512BW__
#define pair_signed(size, sign)                                                            \
  ({                                                                                       \
    u32 size_ = (size);                                                                    \
    unsigned negative_;                                                                    \
    __asm__("vpmovw2m %1, %0" : "=Yk"(negative_) : "v"(sign));                             \
    __asm__("vpsubw %0, %1, %0%{%2%}" : "+v"(size_) : "v"((u32){0}), "Yk"(negative_));     \
    size_;                                                                                 \
  })
#else
#define pair_signed(size, sign) \
  ({ halves negative_ = (halves)(sign) >> 15; (u32)(((halves)(size) ^ negative_) - negative_); })
#endif

// ---- Rings
//
// While a block runs, a copy of a ring's start lies after its end, so that every vector is one
// contiguous access. What the one vector that passes the end stores there is then moved back.
//
// A ring has a place for each vector: the number of its first pair in the upper half, and in the
// lower 16 if pairs are to be turned round. After the places come these:

enum { RING_FIRST = (VECTORS + LANES - 1) / LANES * LANES, RING_END, RING_OVERHANG };

static __attribute__((noinline, unused)) void make_ring(int *ring, int size, int first, int length,
                                                        int shift) {
  length = (int)max_index(min_index(length, size - LANES), 1);
  first = (int)max_index(min_index(first, size - LANES - length), 0);
  shift = (int)max_index(min_index(shift, 2 * length - 1), 0);
  for (int vector = 0; vector < VECTORS; vector += LANES) {
    i32 lane = (i0 + vector) * LANES, number = (lane & (lane < length)) + shift;
    number -= (number >= 2 * length) & 2 * length;
    i32 turned = number >= length;
    store_vector(i32, ring, vector, 0, (first + number - (turned & length)) << 16 | (turned & 16));
  }

  unsigned at_start = (shift > length ? 2 * length : length) - shift; // the iteration that is there
  ring[RING_FIRST] = first;
  ring[RING_END] = first + length;
  ring[RING_OVERHANG] = (1u << min_index(-at_start % LANES, length - at_start)) - 1;
}

#define turn_round(a) ({ const u32 t_ = (a); t_ << 16 | t_ >> 16; })
#define unroll_ring(array, ring) \
  store_vector(u32, array, (ring)[RING_END], 0, turn_round(load_vector(u32, array, (ring)[RING_FIRST], 0)))
#define roll_ring(array, ring)                                    \
  store_in_ring(array, (ring)[RING_FIRST], (ring)[RING_OVERHANG], \
                turn_round(load_vector(u32, array, (ring)[RING_END], 0)))

#ifdef __AVX512VL__
#define turn_pairs(a, ring) \
  ({ u32 t_; __asm__("vprolvd %2%{1to%c3%}, %1, %0" : "=v"(t_) : "v"(a), "m"((ring)[vector]), "i"(LANES)); t_; })
#define store_in_ring(array, first, lanes, value) store_masked(u32, array, first, 0, value, lanes)
#else
#define turn_pairs(a, ring) ({ const u32 t_ = (a); t_ << ((ring)[vector] & 16) | t_ >> ((ring)[vector] & 16); })
#define store_in_ring(array, first, lanes, value) \
  store_vector(u32, array, first, 0, select(u32, lanes_of(lanes), value, (u32)load_vector(u32, array, first, 0)))
#endif

#define ring_word(ring) ((unsigned short *)(ring))[2 * vector + 1]
#define load_ring(array, ring) turn_pairs((u32)load_vector(u32, array, ring_word(ring), 0), ring)
#define store_ring(array, ring, value) store_in_ring(array, ring_word(ring), active, turn_pairs(value, ring))
