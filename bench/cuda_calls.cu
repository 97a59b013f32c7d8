// Times the calls of Balun's CUDA libraries: what a launch costs, and cuFFT beside FFTW.
//
//   nvcc -cudart shared -arch=compute_80 bench/cuda_calls.cu -lcufft -lfftw3f -o build/cuda_calls
//   BALUN_THREADS=1 balun cuda -d cpu build/cuda_calls
//
// With `LENGTH BATCH cufft|fftw [in-place]` it prints only the seconds of that transform.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <cufft.h>
#include <fftw3.h>

__global__ void store(int *x) {
  x[threadIdx.x] = 1;
}

// The best of many rounds, so that the first, which compiles, does not count.
template <typename Action> static double best_us(int repeats, Action action) {
  double best = 1e30;
  for (int round = 0; round < 30; round++) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; i++)
      action();
    cudaDeviceSynchronize();
    std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count() / repeats);
  }
  return best;
}

static void time_calls() {
  int *x, host = 0;
  cudaMalloc(&x, 32 * sizeof *x);
  printf("launch of one warp    %6.3f us\n", best_us(1000, [&] { store<<<1, 32>>>(x); }));
  printf("cudaMemcpy of 4 bytes %6.3f us\n",
         best_us(1000, [&] { cudaMemcpy(x, &host, sizeof host, cudaMemcpyHostToDevice); }));
}

static double cufft_us(int length, int batch, bool in_place) {
  size_t size_bytes = sizeof(cufftComplex) * length * batch;
  cufftComplex *x, *y;
  cufftHandle plan;
  cudaMalloc(&x, size_bytes);
  cudaMalloc(&y, size_bytes);
  cudaMemset(x, 0, size_bytes);
  cufftPlan1d(&plan, length, CUFFT_C2C, batch);
  return best_us(2, [&] { cufftExecC2C(plan, x, in_place ? x : y, CUFFT_FORWARD); });
}

static double fftw_us(int length, int batch, bool in_place) {
  fftwf_complex *x = fftwf_alloc_complex(length * batch), *y = fftwf_alloc_complex(length * batch);
  fftwf_plan plan = fftwf_plan_many_dft(1, &length, batch, x, NULL, 1, length, in_place ? x : y,
                                        NULL, 1, length, FFTW_FORWARD, FFTW_MEASURE);
  memset(x, 0, sizeof *x * length * batch);
  return best_us(2, [&] { fftwf_execute(plan); });
}

static void time_transform(int length, int batch, bool in_place) {
  double ours = cufft_us(length, batch, in_place), theirs = fftw_us(length, batch, in_place);
  printf("%4d FFTs of %5d %-8s %8.1f us, FFTW %8.1f us\n", batch, length,
         in_place ? "in place" : "", ours, theirs);
}

int main(int argc, char **argv) {
  if (argc > 3) {
    auto time_us = strcmp(argv[3], "fftw") == 0 ? fftw_us : cufft_us;
    printf("%.9f\n", time_us(atoi(argv[1]), atoi(argv[2]), argc > 4) / 1e6);
    return cudaGetLastError();
  }

  time_calls();
  for (bool in_place : {false, true}) {
    time_transform(64, 1024, in_place);
    time_transform(1200, 112, in_place);
    time_transform(4096, 56, in_place);
    time_transform(4096, 1, in_place);
  }
  return cudaGetLastError();
}
