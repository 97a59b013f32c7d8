// A warp on a CPU: PARTS vectors of LANES lanes, of which the bits of `m` say which are running.
// Inside EACH, `k` is the number of a vector, and `part` takes its bits from those of the warp.

#define AT(n, ...) { enum { k = n }; __VA_ARGS__; }
#if PARTS == 1
#define EACH(...) AT(0, __VA_ARGS__)
#elif PARTS == 2
#define EACH(...) AT(0, __VA_ARGS__) AT(1, __VA_ARGS__)
#else
#define FOUR(n, ...) AT(n, __VA_ARGS__) AT(n + 1, __VA_ARGS__) AT(n + 2, __VA_ARGS__) AT(n + 3, __VA_ARGS__)
#if PARTS == 4
#define EACH(...) FOUR(0, __VA_ARGS__)
#else
#define EACH(...) FOUR(0, __VA_ARGS__) FOUR(4, __VA_ARGS__)
#endif
#endif

#define ALL ((1u << LANES) - 1)
#define part(bits) ((bits) >> k * LANES & ALL)
#define EACH_OF(bits) for (u32_t left = (bits), l; left && (l = __builtin_ctz(left), 1); left &= left - 1)
#define WHOLE_WARP(T) union { T parts[PARTS]; T##_t lanes[PARTS * LANES]; }

// ---- Masks

#if defined __AVX512DQ__ && LANES == 16
#define bits_of(mask) (u32_t)__builtin_ia32_cvtd2mask512((i32)(mask))
#define mask_from(bits) (u32)__builtin_ia32_cvtmask2d512(bits)
#else
#define mask_from(bits) holds((splat(i32, bits) & splat(i32, 1) << i0) != 0)
#if defined __AVX__ && LANES == 8
#define bits_of(mask) (u32_t)__builtin_ia32_movmskps256((f32)(mask))
#elif defined __SSE__ && LANES == 4
#define bits_of(mask) (u32_t)__builtin_ia32_movmskps((f32)(mask))
#else
INLINE u32_t bits_of(u32 mask) {
  u32_t bits = 0;
  for (int l = 0; l < LANES; l++)
    bits |= mask[l] & 1u << l;
  return bits;
}
#endif
#endif

// ---- Affine values

#define spread_32(base, stride) (splat(u32, base) + (u32)i0 * (u32_t)(stride))
#define spread_64(base, stride) (splat(u64, base) + convert(u64, i0) * (u64_t)(stride))
#define jumping(base, stride, jump, jumped) \
  (spread_64(base, stride) + (extend_32_v(mask_from(jumped)) & (u64_t)(jump)))

// The lanes in which base + stride * lane has wrapped around 2^32.
INLINE u32_t wrapped(u32_t base, i32_t stride) {
  u32_t last = base + (u32_t)stride * (LANES - 1);
  if (seldom(stride > 0 ? last < base : last > base))
    return bits_of(stride > 0 ? spread_32(base, stride) < base : spread_32(base, stride) > base);
  return 0;
}

// ---- Shuffles

#if PARTS == 2
#define from_lanes(x, lane) pick(u32, x.parts[0], x.parts[1], lane)
#else
#define from_lanes(x, lane) ({ u32 lane_ = (lane); each_lane(u32, x.lanes[lane_[l] & 31]); })
#endif

// ---- Memory. T is what it holds and R what a register does; `on` is the bits of the lanes to use.

// Lane l is at base + index[l] * scale, where `flip` is the top bit if the index is signed.
#define indexed(T) in_global(T##_t, base, ((u64_t)(index[l] ^ flip) - flip) * scale)
#define BY_LANE_ACCESS(T, R)                                                                \
  RARE R load_by_lane_##T(u64_t base, u32 index, u32_t flip, i64_t scale, u32_t on) {       \
    R x = {0};                                                                              \
    EACH_OF(on) x[l] = indexed(T);                                                          \
    return x;                                                                               \
  }                                                                                         \
  RARE void store_by_lane_##T(u64_t base, u32 index, u32_t flip, i64_t scale, u32_t on, R x) { \
    EACH_OF(on) indexed(T) = x[l];                                                          \
  }                                                                                         \
  RARE R load_anywhere_##T(u64 at, u32_t on) {                                              \
    R x = {0};                                                                              \
    EACH_OF(on) x[l] = in_global(T##_t, at[l], 0);                                          \
    return x;                                                                               \
  }                                                                                         \
  RARE void store_anywhere_##T(u64 at, u32_t on, R x) {                                     \
    EACH_OF(on) in_global(T##_t, at[l], 0) = x[l];                                          \
  }                                                                                         \
  RARE R load_jumping_##T(u64_t base, i64_t stride, i64_t jump, u32_t jumped, u32_t on) {   \
    return load_anywhere_##T(jumping(base, stride, jump, jumped), on);                      \
  }                                                                                         \
  RARE void store_jumping_##T(u64_t base, i64_t stride, i64_t jump, u32_t jumped, u32_t on, R x) { \
    store_anywhere_##T(jumping(base, stride, jump, jumped), on, x);                         \
  }

BY_LANE_ACCESS(u8, u32)
BY_LANE_ACCESS(u16, u32)
BY_LANE_ACCESS(u32, u32)
BY_LANE_ACCESS(u64, u64)

#define PLAIN_ROW(T, R)                                                \
  INLINE R load_row_##T(u64_t at, u32_t on) {                          \
    if (seldom(on != ALL))                                             \
      return load_by_lane_##T(at, (u32)i0, 0, sizeof(T##_t), on);      \
    return convert(R, *(T##_u *)at);                                   \
  }                                                                    \
  INLINE void store_row_##T(u64_t at, u32_t on, R x) {                 \
    if (seldom(on != ALL))                                             \
      store_by_lane_##T(at, (u32)i0, 0, sizeof(T##_t), on, x);         \
    else                                                               \
      *(T##_u *)at = convert(T, x);                                    \
  }

#define is_surely(condition) (__builtin_constant_p(condition) && (condition))
#define MASKED_ROW(T, R, move)                                                             \
  INLINE R load_row_##T(u64_t at, u32_t on) {                                              \
    T x;                                                                                   \
    if (is_surely(on == ALL))                                                              \
      x = *(T##_u *)at;                                                                    \
    else                                                                                   \
      __asm__ volatile(move " %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(*(T##_u *)at), "Yk"((u16_t)on)); \
    return convert(R, x);                                                                  \
  }                                                                                        \
  INLINE void store_row_##T(u64_t at, u32_t on, R x) {                                     \
    if (is_surely(on == ALL))                                                              \
      *(T##_u *)at = convert(T, x);                                                        \
    else                                                                                   \
      __asm__(move " %1, %0%{%2%}" : "+m"(*(T##_u *)at) : "v"(convert(T, x)), "Yk"((u16_t)on)); \
  }

#if defined __AVX512VL__ && defined __AVX512BW__ && LANES == 16
MASKED_ROW(u8, u32, "vmovdqu8")
MASKED_ROW(u16, u32, "vmovdqu16")
MASKED_ROW(u32, u32, "vmovdqu32")
PLAIN_ROW(u64, u64)
#elif defined __AVX512VL__ && defined __AVX512BW__ && LANES == 8
PLAIN_ROW(u8, u32)
MASKED_ROW(u16, u32, "vmovdqu16")
MASKED_ROW(u32, u32, "vmovdqu32")
MASKED_ROW(u64, u64, "vmovdqu64")
#else
PLAIN_ROW(u8, u32)
PLAIN_ROW(u16, u32)
PLAIN_ROW(u32, u32)
PLAIN_ROW(u64, u64)
#endif

// A clamped or a wrapped index is still a row for most vectors.
INLINE int is_row(u32 index, i64_t scale, i64_t size_bytes, u32_t on) {
  return scale > 0 && size_bytes % scale == 0 && index[0] < 0x7fff0000 &&
         !(bits_of(index != spread_32(index[0], size_bytes / scale)) & on);
}

#define INDEXED_ACCESS(T, R)                                                                    \
  INLINE R gather_##T(u64_t base, u32 index, u32_t flip, i64_t scale, u32_t on) {               \
    if (is_row(index, scale, sizeof(T##_t), on))                                                \
      return load_row_##T(base + index[0] * scale, on);                                         \
    return load_by_lane_##T(base, index, flip, scale, on);                                      \
  }                                                                                             \
  INLINE void scatter_##T(u64_t base, u32 index, u32_t flip, i64_t scale, u32_t on, R x) {      \
    if (is_row(index, scale, sizeof(T##_t), on))                                                \
      store_row_##T(base + index[0] * scale, on, x);                                            \
    else                                                                                        \
      store_by_lane_##T(base, index, flip, scale, on, x);                                       \
  }

INDEXED_ACCESS(u8, u32)
INDEXED_ACCESS(u16, u32)
INDEXED_ACCESS(u32, u32)
INDEXED_ACCESS(u64, u64)

// ---- Words a constant distance apart, as in a column of a tile

#if LANES == 16
#define LISTED(f) {f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)}
#elif LANES == 8
#define LISTED(f) {f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)}
#else
#define LISTED(f) {f(0), f(1), f(2), f(3)}
#endif

INLINE u32 load_column(u64_t at, i64_t stride, u32_t on) {
#define word_at(l) in_global(u32_t, at, l * stride)
  if (seldom(on != ALL))
    return load_by_lane_u32(at, (u32)i0, 0, stride, on);
  return (u32)LISTED(word_at);
}

// ---- Two or four words for each lane, one lane after another, as in a row of complex numbers

// The bits of the words in row `row` of the `count` that the lanes' words fill.
INLINE u32_t bits_in_row(u32_t on, int count, int row) {
  if (on == ALL)
    return ALL;
  return bits_of(-(splat(u32, on) >> (u32)(i0 + row * LANES) / (u32_t)count & 1));
}

INLINE void load_pair(u64_t at, int count, int row, u32_t on, u32 *even, u32 *odd) {
  u32 a = load_row_u32(at + row * sizeof(u32), bits_in_row(on, count, row));
  u32 b = load_row_u32(at + (row + 1) * sizeof(u32), bits_in_row(on, count, row + 1));
  *even = pick(u32, a, b, 2 * i0);
  *odd = pick(u32, a, b, 2 * i0 + 1);
}

INLINE void load_2(u64_t at, u32_t on, u32 *x, u32 *y) { load_pair(at, 2, 0, on, x, y); }

INLINE void load_4(u64_t at, u32_t on, u32 *x, u32 *y, u32 *z, u32 *w) {
  u32 xz[2], yw[2];
  load_pair(at, 4, 0, on, &xz[0], &yw[0]);
  load_pair(at, 4, 2, on, &xz[1], &yw[1]);
  *x = pick(u32, xz[0], xz[1], 2 * i0);
  *y = pick(u32, yw[0], yw[1], 2 * i0);
  *z = pick(u32, xz[0], xz[1], 2 * i0 + 1);
  *w = pick(u32, yw[0], yw[1], 2 * i0 + 1);
}

#define zipped(a, b, half) pick(u32, a, b, (i0 >> 1) + (i0 & 1) * LANES + half * LANES / 2)

INLINE void store_pair(u64_t at, int count, int row, u32_t on, u32 even, u32 odd) {
  store_row_u32(at + row * sizeof(u32), bits_in_row(on, count, row), zipped(even, odd, 0));
  store_row_u32(at + (row + 1) * sizeof(u32), bits_in_row(on, count, row + 1), zipped(even, odd, 1));
}

INLINE void store_2(u64_t at, u32_t on, u32 x, u32 y) { store_pair(at, 2, 0, on, x, y); }

INLINE void store_4(u64_t at, u32_t on, u32 x, u32 y, u32 z, u32 w) {
  store_pair(at, 4, 0, on, zipped(x, z, 0), zipped(y, w, 0));
  store_pair(at, 4, 2, on, zipped(x, z, 1), zipped(y, w, 1));
}

// Why a warp has given way to the others.
enum { ENDED, AT_BARRIER, YIELDED, AT_MEETING, READY };
enum { WARPS = (THREADS + WARP_LANES - 1) / WARP_LANES };

#define lanes_from(thread) (THREADS % 32 == 0 || (thread) + 32 < THREADS ? ~0u : (1u << THREADS % 32) - 1)
// Whether a running lane's mask has a member that is not running, and has not ended.
#define misses_any(members) \
  ({ u32_t lanes_ = 0; EACH(lanes_ |= bits_of(holds(((members) & (f->alive & ~m)) != 0)) << k * LANES) lanes_ & m; })
