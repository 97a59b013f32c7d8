// What generated CPU kernels are written in: every value is a vector of LANES elements. A name that
// ends in _f is for floats and one that ends in _i for integers; T is the type of the last operand.
// These are macros, and use no intrinsics header, because that compiles several times faster.

// The IR has done the work of these passes, which take nearly a third of GCC's time.
#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-predictive-commoning", "no-tree-loop-distribute-patterns", "no-tree-pre")
#pragma GCC optimize("no-code-hoisting", "no-tree-bit-ccp", "no-gcse", "no-rerun-cse-after-loop")
#endif

#if __has_include(<features.h>)
#include <features.h>
#endif

// T_t is the element, T_u the vector at any address, T_s and T_b the signed and unsigned integers
// of the same width.
#define VECTOR(T, element, s, b)                                                  \
  typedef element T##_t;                                                          \
  typedef element T __attribute__((vector_size(LANES * sizeof(element))));        \
  typedef T T##_u __attribute__((aligned(1), may_alias));                         \
  typedef s T##_s __attribute__((vector_size(LANES * sizeof(element))));          \
  typedef b T##_b __attribute__((vector_size(LANES * sizeof(element))));

VECTOR(b32, int, int, unsigned) // all bits set, or none
VECTOR(i8, signed char, signed char, unsigned char)
VECTOR(i16, short, short, unsigned short)
VECTOR(i32, int, int, unsigned)
VECTOR(i64, long long, long long, unsigned long long)
VECTOR(u8, unsigned char, signed char, unsigned char)
VECTOR(u16, unsigned short, short, unsigned short)
VECTOR(u32, unsigned, int, unsigned)
VECTOR(u64, unsigned long long, long long, unsigned long long)
VECTOR(f16, unsigned short, short, unsigned short)
VECTOR(bf16, unsigned short, short, unsigned short)
VECTOR(f32, float, int, unsigned)
VECTOR(f64, double, long long, unsigned long long)
typedef long index;

#define POINTER(T) T##_t *
#define LOCAL_POINTER POINTER
#define argument(n) ((char *)arguments[n])
#define size(n) ((index)sizes[n])
#define APART(name, ...) \
  static __attribute__((noinline)) void name(void *const *arguments, const int *sizes, char *local, __VA_ARGS__)
#define call(name, ...) name(arguments, sizes, local, __VA_ARGS__)
#define splat(T, x) ((T##_t)(x) - (T){0})
#ifdef __aarch64__ // GCC finds the vector instruction only once the loop is gone
#define over_lanes _Pragma("GCC unroll 4") for (int l = 0; l < LANES; l++)
#else
#define over_lanes for (int l = 0; l < LANES; l++)
#endif
#define each_lane(T, element) ({ T each_; over_lanes each_[l] = element; each_; })
#define paste_(a, b, c, d) a##b##c##d
#define paste(a, b, c, d) paste_(a, b, c, d)

// ---- Indices: scalar, or with the lane in them

#define div_index(a, b) ((index)((unsigned)(a) / (b)))
#define mod_index(a, b) ((index)((unsigned)(a) % (b)))
#define min_index(a, b) ({ index a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define max_index(a, b) ({ index a_ = (a), b_ = (b); a_ < b_ ? b_ : a_; })
#define nonnegative_index(a) ((index)((a) >= 0))
#define as_index(v) ((index)(v)[0])
#define div_lanes(a, b) ((i32)((u32)(a) / (b)))
#define mod_lanes(a, b) ((i32)((u32)(a) % (b)))
#define min_lanes(a, b) ({ i32 x_ = (a), y_ = (b); min_i(i32, x_, y_); })
#define max_lanes(a, b) ({ i32 x_ = (a), y_ = (b); max_i(i32, x_, y_); })
#define nonnegative_lanes(a) ((i32)((u32) ~(a) >> 31))
#define position(T, a) position_##T(a)
#define position_i32(a) (a)
#define position_b32(a) ((a) != 0)

// ---- Arithmetic

#define bitcast(To, a) ((To)(a))
#define convert(To, a) __builtin_convertvector(a, To)
#define blend(T, mask, a, b) ((T)(((mask) & (T##_s)(a)) | (~(mask) & (T##_s)(b))))
#define select(T, c, a, b) \
  blend(T, convert(T##_s, __builtin_choose_expr(sizeof(T##_t) == 1, convert(i16, c), c)), a, b)
#define compare(a, op, b) convert(b32, (a) op (b))

#define wrapping(T, a, op, b) ((a) op (b))
#define neg_i(T, a) (-(a))
#define abs_i(T, a) blend(T, (a) < 0, -(a), a)
#define not_i(T, a) (~(a))
#define min_i(T, a, b) blend(T, (a) < (b), a, b)
#define max_i(T, a, b) blend(T, (a) < (b), b, a)
#define clz_i(T, a) \
  each_lane(T, (a)[l] ? __builtin_clzll(((T##_b)(a))[l]) - (64 - 8 * sizeof(T##_t)) : 8 * sizeof(T##_t))
#define bytes_of(T, byte) ((T##_b)splat(T, 0x0101010101010101ull * (byte)))
#define popcount_i(T, a)                                                     \
  ({                                                                         \
    T##_b n_ = (T##_b)(a) - ((T##_b)(a) >> 1 & bytes_of(T, 0x55));           \
    n_ = (n_ & bytes_of(T, 0x33)) + (n_ >> 2 & bytes_of(T, 0x33));           \
    n_ = (n_ + (n_ >> 4)) & bytes_of(T, 0x0f);                               \
    (T)(n_ * bytes_of(T, 1) >> (int)(8 * sizeof(T##_t) - 8));                \
  })

#define f32_libm f
#define f64_libm
#define libm(T, name) paste(__builtin_, name, T##_libm, )
#define abs_f(T, a) ((T)((T##_s)(a) & ~(T##_s)splat(T, -0.0)))
#define rsqrt_f(T, a) (1 / sqrt_f(T, a))
#define round_f(T, a) each_lane(T, libm(T, round)((a)[l]))
#define rem_f(T, a, b) each_lane(T, libm(T, fmod)((a)[l], (b)[l]))

// Taking the lesser both ways round and merging the bits keeps a NaN, and puts -0 below 0.
#define min_f(T, a, b) ((T)((T##_s)first_if_less(T, a, b) | (T##_s)first_if_less(T, b, a)))
#define max_f(T, a, b) (-min_f(T, -(a), -(b)))

#if defined __AVX2__ && defined __FMA__
#define f32_suffix "ps"
#define f64_suffix "pd"
#define x86(T, instruction, a) ({ T r_; __asm__(instruction " %1, %0" : "=v"(r_) : "v"(a)); r_; })
#define sqrt_f(T, a) x86(T, "vsqrt" T##_suffix, a)
#define first_if_less(T, a, b) \
  ({ T r_; __asm__("vmin" T##_suffix " %2, %1, %0" : "=v"(r_) : "v"(a), "v"(b)); r_; })
#ifdef __AVX512VL__
#define x86_round(T, mode, a) x86(T, "vrndscale" T##_suffix " $" #mode ",", a)
#else
#define x86_round(T, mode, a) x86(T, "vround" T##_suffix " $" #mode ",", a)
#endif
#define rint_f(T, a) x86_round(T, 8, a)
#define floor_f(T, a) x86_round(T, 9, a)
#define ceil_f(T, a) x86_round(T, 10, a)
#else
#define sqrt_f(T, a) each_lane(T, libm(T, sqrt)((a)[l]))
#define first_if_less(T, a, b) blend(T, (a) < (b), a, b)
#define rint_f(T, a) each_lane(T, libm(T, rint)((a)[l]))
#define floor_f(T, a) each_lane(T, libm(T, floor)((a)[l]))
#define ceil_f(T, a) each_lane(T, libm(T, ceil)((a)[l]))
#endif

#if __has_builtin(__builtin_elementwise_fma) && (defined __FMA__ || defined __aarch64__)
#define fma_f(T, a, b, c) __builtin_elementwise_fma(a, b, c)
#elif defined __FMA__
#define fma_f(T, a, b, c) paste(fma_, T, _, LANES)(a, b, c)
#define fma_f32_16(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)
#define fma_f32_8 __builtin_ia32_vfmaddps256
#define fma_f32_4 __builtin_ia32_vfmaddps
#define fma_f64_8(a, b, c) __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)
#define fma_f64_4 __builtin_ia32_vfmaddpd256
#elif defined __aarch64__
#define fma_by_lane(T, a, b, c) each_lane(T, libm(T, fma)((a)[l], (b)[l], (c)[l]))
#if __has_builtin(__builtin_aarch64_fmav4sf)
#define fma_f(T, a, b, c) paste(fma_, T, _, LANES)(a, b, c)
#define fma_f32_4 __builtin_aarch64_fmav4sf
#define fma_f32_2 __builtin_aarch64_fmav2sf
#define fma_f64_4(a, b, c) fma_by_lane(f64, a, b, c)
#define fma_f64_2 __builtin_aarch64_fmav2df
#else
#define fma_f fma_by_lane
#endif
#else
#define fma_f(T, a, b, c) ((a) * (b) + (c))
#endif

// glibc's vector math library has all of these functions since 2.35.
#if defined __AVX2__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235
#define mvec_f32_16 _ZGVeN16
#define mvec_f32_8 _ZGVdN8
#define mvec_f32_4 _ZGVbN4
#define mvec_f64_8 _ZGVeN8
#define mvec_f64_4 _ZGVdN4
#define mvec(T, arity, name) paste(paste(mvec_, T, _, LANES), arity, name, T##_libm)
#define math_f(T, name, a) \
  ({ extern T mvec(T, v_, name)(T) __attribute__((const)); mvec(T, v_, name)(a); })
#define math2_f(T, name, a, b) \
  ({ extern T mvec(T, vv_, name)(T, T) __attribute__((const)); mvec(T, vv_, name)(a, b); })
#else
#define math_f(T, name, a) each_lane(T, libm(T, name)((a)[l]))
#define math2_f(T, name, a, b) each_lane(T, libm(T, name)((a)[l], (b)[l]))
#endif

#define rarely(T, name, c, a, usual) \
  (__builtin_expect(any(c), 0) ? select(T, c, math_f(T, name, a), usual) : (usual))

#if defined __F16C__ && LANES >= 8
#define from_f16(a) x86(f32, "vcvtph2ps", a)
#define to_f16(a) x86(f16, "vcvtps2ph $0,", a)
#else
#define from_f16(a) each_lane(f32, ((union { f16_t bits; _Float16 half; }){(a)[l]}).half)
#define to_f16(a) each_lane(f16, ((union { _Float16 half; f16_t bits; }){(a)[l]}).bits)
#endif

// GCC 12 converts 8 and 16 bits to and from wider types lane by lane, or at best in halves.
#if defined __AVX512VL__ && defined __FMA__ && LANES == 16
#define widen_i8(T, a) x86(T, "vpmovsxbd", a)
#define widen_u8(T, a) x86(T, "vpmovzxbd", a)
#define widen_i16(T, a) x86(T, "vpmovsxwd", a)
#define widen_u16(T, a) x86(T, "vpmovzxwd", a)
#define narrow_8(T, a) x86(T, "vpmovdb", a)
#define narrow_16(T, a) x86(T, "vpmovdw", a)
#else
#define widen_i8(T, a) convert(T, convert(i16, a))
#define widen_u8(T, a) convert(T, convert(u16, a))
#define widen_i16 convert
#define widen_u16 convert
#define narrow_8(T, a) convert(T, convert(u16, a))
#define narrow_16 convert
#endif

#define from_bf16(a) ((f32)(convert(u32, a) << 16))
#define to_bf16(a) \
  convert(bf16, blend(u32, (a) == (a), ((u32)(a) + 0x7fff + ((u32)(a) >> 16 & 1)) >> 16, splat(u32, 0x7fc0)))

// ---- Moving lanes

#if __has_builtin(__builtin_shufflevector)
#define permute(T, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define permute(T, a, b, ...) __builtin_shuffle(a, b, (T##_s){__VA_ARGS__})
#endif

#ifdef __clang__
#define pick(T, a, b, lanes) each_lane(T, ((lanes)[l] & LANES ? (b) : (a))[(lanes)[l] & (LANES - 1)])
#else
#define pick(T, a, b, lanes) __builtin_shuffle(a, b, convert(T##_s, lanes))
#endif

#define exchange(T, a, bits, width) pick(T, a, a, i0 ^ (bits))
#define barrier()
#define cancelled(flag) (*(volatile char *)(flag))

// ---- Memory

#define inside(at, size) ((unsigned long)(at) < (unsigned long)(size))
#define load(T, array, base, offset) splat(T, ((array) + (base))[offset])
#define load_checked(T, array, base, offset, size) \
  splat(T, inside((base) + (offset), size) ? ((array) + (base))[offset] : 0)
#define fetch(array, base, offset) __builtin_prefetch((array) + (base) + (offset), 0, 2)
#define load_vector(T, array, base, offset) (*(T##_u *)((array) + (base) + (offset)))
#define store_vector(T, array, base, offset, value) load_vector(T, array, base, offset) = (value)
#define lanes_inside(at, size) ((u32)(at) < (unsigned)(size))
#define lanes_of(bits) ((splat(i32, bits) >> i0 & 1) != 0)
#define gather(T, array, base, offset) gather_if(T, array, (base) + (offset), splat(b32, -1))
#define gather_checked(T, array, base, offset, size) \
  gather_if(T, array, (base) + (offset), lanes_inside((base) + (offset), size))

// A masked access to a page that is not mapped takes hundreds of cycles, even with no lane enabled.
#define load_vector_checked(T, array, base, offset, size)                              \
  ({                                                                                   \
    index from_ = (base) + (offset);                                                   \
    index near_ = inside(from_ + (LANES - 1), (size) + (LANES - 1)) ? from_ : 0;       \
    load_vector_if(T, array, near_, lanes_inside(i0 + (int)from_, size));              \
  })

#define scatter_if(T, array, base, offset, value, enabled) \
  do {                                                     \
    i32 at_ = (base) + (offset), on_ = (enabled);          \
    over_lanes                                             \
      if (on_[l])                                          \
        (array)[at_[l]] = (value)[l];                      \
  } while (0)

#define gather_by_lane(T, array, at, enabled) \
  ({ i32 at_ = (at), on_ = (enabled); each_lane(T, on_[l] ? (array)[at_[l]] : 0); })

#ifdef __AVX512VL__

#define mask_of(c) ({ unsigned short k_; __asm__("vpmovd2m %1, %0" : "=k"(k_) : "v"(c)); k_; })
#define any(c) (mask_of(c) != 0)
#define x86_bits(T) "i"(8 * sizeof(T##_t))

#define gather_if(T, array, at, enabled)                                               \
  (sizeof(T##_t) != 4 ? gather_by_lane(T, array, at, enabled) : ({                     \
    T r_ = {0};                                                                        \
    unsigned short m_ = mask_of(enabled);                                              \
    __asm__ volatile("vpgatherdd (%2,%3,4), %0%{%1%}"                                  \
            : "+&v"(r_), "+Yk"(m_) : "r"(array), "v"(at) : "memory");                  \
    r_;                                                                                \
  }))

#define load_vector_if(T, array, at, enabled)                                          \
  (sizeof(T) < 16 ? gather_by_lane(T, array, i0 + (int)(at), enabled) : ({             \
    T r_;                                                                              \
    __asm__("vmovdqu%c3 %1, %0%{%2%}%{z%}"                                             \
            : "=v"(r_) : "m"(load_vector(T, array, at, 0)), "Yk"(mask_of(enabled)), x86_bits(T)); \
    r_;                                                                                \
  }))

#define store_masked(T, array, base, offset, value, mask)                              \
  __asm__("vmovdqu%c3 %1, %0%{%2%}" : "+m"(load_vector(T, array, base, offset))        \
          : "v"(value), "Yk"((unsigned short)(mask)), x86_bits(T))

#define store_vector_if(T, array, base, offset, value, bits, enabled)                  \
  do {                                                                                 \
    if (sizeof(T) < 16)                                                                \
      scatter_if(T, array, i0 + (int)(base), offset, value, lanes_of(bits) & (enabled)); \
    else if (__builtin_expect(any(enabled), 1))                                        \
      store_masked(T, array, base, offset, value, (bits) & mask_of(enabled));          \
  } while (0)

#define store_lanes(T, array, base, offset, value, bits)                               \
  do {                                                                                 \
    if ((bits) == 1)                                                                   \
      ((array) + (base))[offset] = (value)[0];                                         \
    else if (sizeof(T) < 16)                                                           \
      scatter_if(T, array, i0 + (int)(base), offset, value, lanes_of(bits));           \
    else                                                                               \
      store_masked(T, array, base, offset, value, bits);                               \
  } while (0)

#else

#ifdef __AVX2__
#define any(c) ({ int bits_; __asm__("vmovmskps %1, %0" : "=r"(bits_) : "x"(c)); bits_; })
#else
#define any(c) ({ b32 c_ = (c); int any_ = 0; over_lanes any_ |= c_[l]; any_; })
#endif
#define gather_if gather_by_lane
#define load_vector_if(T, array, at, enabled)                                          \
  ({                                                                                   \
    b32 in_ = (enabled);                                                               \
    __builtin_expect(in_[0] & in_[LANES - 1], -1) ? (T)load_vector(T, array, at, 0)    \
                                                  : gather_by_lane(T, array, i0 + (int)(at), in_); \
  })

#define store_vector_if(T, array, base, offset, value, bits, enabled)                  \
  do {                                                                                 \
    b32 lanes_ = lanes_of(bits) & (enabled);                                           \
    if (any(~lanes_))                                                                  \
      scatter_if(T, array, i0 + (int)(base), offset, value, lanes_);                   \
    else                                                                               \
      store_vector(T, array, base, offset, value);                                     \
  } while (0)

#define store_lanes(T, array, base, offset, value, bits)                               \
  _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++)                             \
    if ((bits) >> l & 1)                                                               \
      ((array) + (base))[(offset) + l] = (value)[l]

#endif
