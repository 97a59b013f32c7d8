"""Custom ops: a 400-tap FIR filter written three ways, and the Gold sequence of 5G NR."""

import jax
import jax.numpy as jnp
import numpy as np

import balun

# ---- A FIR filter. A device takes the source that is meant for it, or else the portable kernel.

TILE = 256  # outputs of one work-group


def fir_in_cuda(x: jax.ShapeDtypeStruct, taps: jax.ShapeDtypeStruct) -> balun.CudaSource:
    n_out = x.size - taps.size + 1
    source = f"""
    extern "C" __global__ void fir(const float *x, const float *taps, float *y) {{
      __shared__ float window[{TILE + taps.size - 1}];
      int first = blockIdx.x * {TILE};
      for (int i = threadIdx.x; i < {TILE + taps.size - 1}; i += {TILE})
        window[i] = first + i < {x.size} ? x[first + i] : 0;
      __syncthreads();

      float sum = 0;
      for (int k = 0; k < {taps.size}; k++)
        sum = fmaf(taps[k], window[threadIdx.x + {taps.size - 1} - k], sum);
      if (first + threadIdx.x < {n_out})
        y[first + threadIdx.x] = sum;
    }}"""
    return balun.CudaSource(source, groups=-(-n_out // TILE), lanes=TILE)


def fir_in_c(x: jax.ShapeDtypeStruct, taps: jax.ShapeDtypeStruct) -> balun.CSource:
    n_out = x.size - taps.size + 1
    source = f"""
    void fir(const float *x, const float *taps, float *y, int group) {{
      for (int i = group * {TILE}; i < (group + 1) * {TILE} && i < {n_out}; i++) {{
        float sum = 0;
        for (int k = 0; k < {taps.size}; k++)
          sum += taps[k] * x[i + {taps.size - 1} - k];
        y[i] = sum;
      }}
    }}"""
    return balun.CSource(source, groups=-(-n_out // TILE))


def fir_anywhere(k: balun.Tape, x: balun.Buffer, taps: balun.Buffer, y: balun.Buffer) -> None:
    first = k.grid(-(-y.size // TILE)) * TILE
    window = k.local(TILE + taps.size - 1)
    with k.parallel(window.size) as i:
        window[i] = x[first + i]

    # Each iteration keeps four sums, so that no addition waits for the one before it.
    with k.parallel(TILE // 4) as i:
        places = [i + offset for offset in range(0, TILE, TILE // 4)]
        with k.loop(taps.size) as tap:
            totals = [k.carry(0.0) for _ in places]
            for at, total in zip(places, totals, strict=True):
                total.update(total + taps[tap] * window[at + taps.size - 1 - tap])
        for at, total in zip(places, totals, strict=True):
            y[first + at] = total


@balun.custom_op(cuda=fir_in_cuda, c=fir_in_c, kernel=fir_anywhere)
def fir(x: jax.Array, taps: jax.Array) -> jax.Array:
    return jnp.convolve(x, taps, "valid")


# ---- The Gold sequence, TS 38.211 5.2.1: c(n) = x1(n + NC) + x2(n + NC) mod 2, where
# x1(n + 31) = x1(n + 3) + x1(n) and x2(n + 31) = x2(n + 3) + x2(n + 2) + x2(n + 1) + x2(n).
# Bit i of a register is x(n + i).

NC = 1600
LEAP = 25  # bits that one shift makes: it divides NC, and the taps allow up to 28

Registers = tuple[jax.Array, jax.Array]


def gold_anywhere(k: balun.Tape, c_init: balun.Buffer, c: balun.Buffer, length: int) -> None:
    """One lane makes LEAP bits at a time, and then all lanes unpack them."""
    words = k.local(NC // LEAP + -(-length // LEAP), np.uint32)
    seed = c_init[0]
    with k.parallel(1), k.loop(words.size) as n:
        x1, x2 = k.carry(np.uint32(1)), k.carry(seed)
        words[n] = x1 ^ x2
        for x, fed_back in (x1, x1 ^ x1 >> 3), (x2, x2 ^ x2 >> 1 ^ x2 >> 2 ^ x2 >> 3):
            x.update(x >> LEAP | (fed_back & (1 << LEAP) - 1) << 31 - LEAP)

    with k.parallel(length) as i:
        word, bit = divmod(i + NC, LEAP)
        c[i] = (words[word] >> bit.astype(np.uint32) & 1).astype(np.uint8)


@balun.custom_op(kernel=gold_anywhere)
def gold(c_init: jax.Array, *, length: int) -> jax.Array:
    """`length` bits from a uint32 seed below 2**31."""

    def shift(x: Registers, _: None) -> tuple[Registers, jax.Array]:
        x1, x2 = x
        new1, new2 = (x1 ^ x1 >> 3) & 1, (x2 ^ x2 >> 1 ^ x2 >> 2 ^ x2 >> 3) & 1
        return (x1 >> 1 | new1 << 30, x2 >> 1 | new2 << 30), (x1 ^ x2) & 1

    _, bits = jax.lax.scan(shift, (jnp.uint32(1), c_init), length=NC + length)
    return bits[NC:].astype(jnp.uint8)


def spread_and_filter(c_init: jax.Array, taps: jax.Array) -> jax.Array:
    chips = 1 - 2 * gold(c_init, length=8192).astype(jnp.float32)
    return jnp.asarray(fir(chips, taps))


def main() -> None:
    c_init = jnp.uint32(20001 << 15 | 41)
    taps = (np.sinc(np.arange(-199.5, 200) / 4) * np.hamming(400) / 4).astype(np.float32)
    fir.check(np.random.default_rng(0).standard_normal(8192, np.float32), taps)
    gold.check(c_init, length=8192)

    engine = balun.compile(spread_and_filter, c_init, taps)
    for kernel in engine.kernels:
        print(f"{kernel.name:24}{kernel.explanation.splitlines()[0]}")
    print(f"the filtered chips have a power of {np.mean(np.square(engine(c_init, taps))):.3f}")

    gradient = jax.grad(lambda taps: jnp.mean(spread_and_filter(c_init, taps) ** 2))(taps)
    print(f"its gradient, through the references, has a norm of {jnp.linalg.norm(gradient):.3f}")


if __name__ == "__main__":
    main()
