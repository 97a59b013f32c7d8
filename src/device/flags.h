// How kernels are compiled, by the back ends and by exported projects alike.
#ifndef BALUN_DEVICE_FLAGS_H
#define BALUN_DEVICE_FLAGS_H

static const char *const balun_cpu_flags[] = {
    // What the kernels' meaning depends on
    "-std=gnu11",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fwrapv",
    "-fno-strict-aliasing",
    // GCC 12 writes some addresses in loops with a null base, and then takes a function that
    // has one for unreachable and drops the calls to it.
    "-fno-delete-null-pointer-checks",
    // Speed
    "-O2",
    // Packaging
    "-fPIC",
    "-pipe",
};

static const char *const balun_cuda_flags[] = {"--std=c++17", "--fmad=false"};

#endif
