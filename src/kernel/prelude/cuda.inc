// What generated CUDA kernels are written in. A name that ends in _f is for floats and one that
// ends in _i for integers; T is the type of the last operand.

typedef bool b32;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned short f16;
typedef unsigned short bf16;
typedef float f32;
typedef double f64;
typedef int index;

#define INLINE static __device__ __forceinline__
#define POINTER(T) T *
#define argument(n) p##n
#define size(n) s##n
#define splat(T, x) ((T)(x))

// ---- Indices

#define div_index(a, b) ((int)((u32)(a) / (b)))
#define mod_index(a, b) ((int)((u32)(a) % (b)))
#define min_index(a, b) min((int)(a), (int)(b))
#define max_index(a, b) max((int)(a), (int)(b))
#define nonnegative_index(a) ((int)((a) >= 0))
#define position(T, a) ((T)(a))
#define as_index(v) (v)

// ---- Arithmetic

template <class To, class From> INLINE To reinterpret(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

#define bitcast(To, a) reinterpret<To>(a)
#define convert(To, a) ((To)(a))
#define select(T, c, a, b) ((c) ? (a) : (b))
#define compare(a, op, b) ((a) op (b))
#define fma_f(T, a, b, c) fma(a, b, c)
#define math_f(T, name, a) name(a)
#define math2_f(T, name, a, b) name(a, b)
#define abs_f(T, a) fabs(a)
#define sqrt_f(T, a) sqrt(a)
#define rsqrt_f(T, a) rsqrt(a)
#define floor_f(T, a) floor(a)
#define ceil_f(T, a) ceil(a)
#define rint_f(T, a) rint(a)
#define round_f(T, a) round(a)
#define rem_f(T, a, b) fmod(a, b)
#define min_f(T, a, b) lesser(a, b)
#define max_f(T, a, b) greater(a, b)

#define rarely(T, name, c, a, usual) (__builtin_expect(c, 0) ? rare_##name(a) : (usual))
static __device__ __noinline__ f32 rare_sin(f32 a) { return sin(a); }
static __device__ __noinline__ f32 rare_cos(f32 a) { return cos(a); }

// Near zero CUDA's own is off by more than 1 ULP.
INLINE f64 close_tanh(f64 a) { return tanh(a); }
INLINE f32 close_tanh(f32 a) {
  f32 s = a * a;
  f32 series = fma(fma(0.00237299176f, s, -0.00841207057f), s, 0.0217889454f);
  series = fma(fma(fma(series, s, -0.0539616309f), s, 0.133333132f), s, -0.333333343f);
  return fabs(a) < 0.6f ? copysign(fma(a, s * series, a), a) : tanh(a);
}
#define tanh close_tanh

// These have no slow path to branch to, so the compiler can overlap them.
INLINE f32 div_loosely(f32 a, f32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

INLINE f32 sqrt_loosely(f32 a) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(a));
  return a;
}

template <class T> INLINE T lesser(T a, T b) { return a != a || b != b ? a + b : fmin(a, b); }
template <class T> INLINE T greater(T a, T b) { return a != a || b != b ? a + b : fmax(a, b); }

#if __CUDA_ARCH__ >= 800
INLINE f32 lesser(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

INLINE f32 greater(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// Signed arithmetic wraps around too.
#define wrapping(T, a, op, b) (sizeof(T) == 8 ? (T)((u64)(a) op (u64)(b)) : (T)((u32)(a) op (u32)(b)))
#define unsigned_bits(T, a) ((u64)(a) & (~0ull >> (64 - 8 * sizeof(T))))
#define neg_i(T, a) wrapping(T, 0, -, a)
#define abs_i(T, a) ((a) < 0 ? neg_i(T, a) : (a))
#define not_i(T, a) ((T)((a) ^ (T)~0ull))
#define min_i(T, a, b) ((a) < (b) ? (a) : (b))
#define max_i(T, a, b) ((a) < (b) ? (b) : (a))
#define popcount_i(T, a) ((T)(sizeof(T) == 8 ? __popcll(a) : __popc(unsigned_bits(T, a))))
#define clz_i(T, a) ((T)(__clzll(unsigned_bits(T, a)) - (64 - 8 * sizeof(T))))

INLINE f32 from_f16(f16 a) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(a));
  return x;
}

INLINE f16 to_f16(f32 a) {
  f16 x;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(x) : "f"(a));
  return x;
}

INLINE f32 from_bf16(bf16 a) { return __uint_as_float((u32)a << 16); }

INLINE bf16 to_bf16(f32 a) {
  u32 bits = __float_as_uint(a);
  return a != a ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// ---- Memory

// A pack is moved as whole words, or the compiler may take it apart.
template <int BYTES> struct words;
template <> struct words<2> { typedef u16 type; };
template <> struct words<4> { typedef u32 type; };
template <> struct words<8> { typedef uint2 type; };
template <> struct words<16> { typedef uint4 type; };

template <class T, int N> union pack {
  typedef typename words<N * sizeof(T)>::type bits;
  T part[N];
  u32 word[(N * sizeof(T) + 3) / 4];
  bits all;
};

template <class Pack> INLINE Pack load_words(const void *at) {
  Pack x;
  x.all = *(const typename Pack::bits *)at;
  return x;
}

#define inside(at, size) ((u32)(at) < (u32)(size))
#define load(T, array, base, offset) ((array) + (base))[offset]
#define load_checked(T, array, base, offset, size) \
  (inside((base) + (offset), size) ? load(T, array, base, offset) : (T)0)
#define load_pack(T, N, array, base, offset) load_words<pack<T, N>>((array) + (base) + (offset))
#define load_pack_checked(T, N, array, base, offset, size) \
  (inside((base) + (offset), size) ? load_pack(T, N, array, base, offset) : pack<T, N>{})
#define fetch(array, base, offset) \
  asm volatile("prefetch.global.L2 [%0];" ::"l"((array) + (base) + (offset)))
#define store(T, array, base, offset, value) ((array) + (base))[offset] = (value)
#define store_pack(T, N, array, base, offset, ...) \
  *(pack<T, N>::bits *)((array) + (base) + (offset)) = pack<T, N>{{__VA_ARGS__}}.all

// ---- Lanes and kernels working together

#define barrier() __syncthreads()
#define any(c) (c)

// Lanes exchange within aligned runs of `width`, each of which is active as a whole.
#define exchange(T, a, bits, width) \
  ((T)__shfl_xor_sync((0xffffffffu >> (32 - (width))) << (i0 & 31 & -(width)), a, bits))

#define pair(low, high) ((u32)(low) | (u32)(high) << 16)
#define multiply_tiles(T, ...) multiply_##T(__VA_ARGS__)
#define MULTIPLY(T)                                                                               \
  INLINE pack<f32, 4> multiply_##T(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, f32 c0, f32 c1, \
                                   f32 c2, f32 c3) {                                              \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #T "." #T ".f32 "                       \
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                          \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                                         \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                         \
    return {{c0, c1, c2, c3}};                                                                    \
  }

MULTIPLY(f16)
MULTIPLY(bf16)

// The next kernel is launched as this one's work-groups end. Any sooner, and its waiting
// work-groups would pile up on the few cores that have room.
#if __CUDA_ARCH__ >= 900
#define await_previous_kernel() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define await_previous_kernel()
#endif
