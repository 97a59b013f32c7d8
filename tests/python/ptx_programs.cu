// Kernels for test_ptx.py, which clang compiles with no toolkit.
#include <__clang_cuda_builtin_vars.h>

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define NUMBER (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" DEVICE int printf(const char *, ...);
extern "C" DEVICE void __assertfail(const char *, const char *, unsigned, const char *, long);

struct alignas(8) pair {
  float re, im;
};

struct alignas(16) four {
  int x, y, z, w;
};

// Lanes part in a branch, in a loop and by leaving early.
KERNEL collatz(int *steps, int n) {
  int i = NUMBER, count = 0;
  if (i >= n)
    return;
  for (unsigned x = i + 1; x != 1; count++) {
    if (x & 1) {
      x = 3 * x + 1;
      if (x > 5000)
        break;
    } else {
      x /= 2;
    }
  }
  steps[i] = count;
}

KERNEL irreducible(int *out) {
  int i = NUMBER, x = i;
  if (i & 1)
    goto second;
first:
  out[i] += x;
  x += 3;
second:
  out[i] ^= x;
  x += out[i] & 7;
  if (x < 200)
    goto first;
}

KERNEL indices(four *out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = {
      (int)threadIdx.x, (int)(threadIdx.y + 100 * threadIdx.z), (int)blockIdx.x,
      (int)(blockIdx.y + 100 * blockIdx.z)};
}

// The unsigned index of the first threads wraps around, and they must not disturb the rest.
KERNEL wrapping(long *wide, int *out, const int *in, unsigned back) {
  unsigned j = NUMBER - back;
  wide[NUMBER] = j + 3 * (long)(int)(NUMBER + 0x7ffffff0u + back);
  const int *source = in + j;
  asm volatile("" : "+l"(source));
  if (NUMBER >= back)
    out[NUMBER] = *source;
}

KERNEL rotate(pair *z, const int *order, int n) {
  int i = NUMBER;
  if (i < n)
    z[i] = {-z[i].im, z[i].re + order[order[i]]};
}

// Some threads have left before the barriers, and the shuffles are in a branch.
KERNEL sums(int *totals, const int *x, int live) {
  extern SHARED int partial[];
  int t = threadIdx.x;
  if (t >= live)
    return;
  partial[t] = x[NUMBER];
  for (int step = live / 2; step >= 32; step /= 2) {
    __syncthreads();
    if (t < step)
      partial[t] += partial[t + step];
  }
  if (t < 32) {
    int sum = partial[t];
    for (int step = 16; step; step /= 2)
      sum += __nvvm_shfl_sync_down_i32(~0u, sum, step, 31);
    if (t == 0)
      totals[blockIdx.x] = sum;
  }
}

// A race that GPUs hide: nothing keeps the first thread from overwriting what the others read.
KERNEL broadcast(int *out) {
  SHARED volatile int word;
  if (threadIdx.x == 0)
    word = 7;
  __syncthreads();
  out[threadIdx.x] = word;
  if (threadIdx.x == 0)
    word = 8;
}

KERNEL histogram(int *bins, const unsigned char *x) {
  SHARED int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  __nvvm_atom_add_gen_i(&own[x[NUMBER]], 1);
  __syncthreads();
  __nvvm_atom_add_gen_i(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL locked(volatile int *count, int *lock) {
  for (bool done = false; !done;) {
    if (__nvvm_atom_cas_gen_i(lock, 0, 1) == 0) {
      __nvvm_membar_gl();
      *count = *count + 1;
      __nvvm_membar_gl();
      __nvvm_atom_xchg_gen_i(lock, 0);
      done = true;
    }
  }
}

struct options {
  char scale;
  int *out;
  short table[5];
};

__attribute__((noinline)) DEVICE int pick(const int *values, options o, int i) {
  return values[i % 4] * o.scale + o.table[i % 5];
}

// One pointer reaches local, shared and global memory.
KERNEL generic(const int *global, options o) {
  SHARED int shared[4];
  int t = threadIdx.x, local[4] = {t, t + 1, t + 2, t + 3};
  shared[t % 4] = -(t % 4);
  __syncthreads();
  o.out[t] = pick(t % 3 == 0 ? local : t % 3 == 1 ? shared : global, o, t);
}

__attribute__((constant)) int weights[4] = {1, 2, 3, 4};
DEVICE int counter = 5;
DEVICE int *pointer = &counter;

KERNEL weigh() {
  __nvvm_atom_add_gen_i(pointer, weights[threadIdx.x]);
}

KERNEL talk(int n) {
  char word[] = {'t', char('0' + threadIdx.x), 0};
  if (threadIdx.x < n)
    printf("%s: %*d%% %.2f %llx%c\n", word, 4, -n, 0.5 * threadIdx.x, 1ull << 40, '!');
  if (threadIdx.x == 7)
    __assertfail("n < 7", "talk.cu", 12, "talk", 1);
}

// ---- Pointers in memory

KERNEL add_rows(int *sums, const int *const *rows, int n_rows) {
  for (int i = 0; i < n_rows; i++)
    sums[threadIdx.x] += rows[i][threadIdx.x];
}

struct node {
  node *next;
  int *count;
};

KERNEL walk(node *first) {
  for (node *n = first; n; n = n->next)
    __nvvm_atom_add_gen_i(n->count, 1);
}

KERNEL point_at(int **pointers, int *x) {
  pointers[threadIdx.x] = x + threadIdx.x;
}

KERNEL find(long *places, int *const *pointers, int *x) {
  places[threadIdx.x] = pointers[threadIdx.x] == x ? -1 : pointers[threadIdx.x] - x;
}

DEVICE int *target;

KERNEL fill_target() {
  target[threadIdx.x] = threadIdx.x;
}

struct limits {
  int count;
  float most;
};

KERNEL clip(float *x, limits l) {
  if (threadIdx.x < l.count && x[threadIdx.x] < l.most)
    x[threadIdx.x] = 1;
}
