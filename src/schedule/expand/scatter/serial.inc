// A scatter on a CPU. Each work-group takes a run of the updates, in order, into a table of its own.

void scatter(const int *places,
#if HAS_UPDATES
          const T *restrict updates,
#endif
#if REPLACES
          const T *operand,
#endif
          T *restrict table, int group) {
  const long elements = (long)CELLS * WIDTH;
  table += group * elements;
#if REPLACES
  __builtin_memcpy(table, operand, elements * sizeof(T));
#else
  __builtin_memset(table, 0, elements * sizeof(T));
#endif

  for (long i = (long)COUNT * group / GROUPS; i < (long)COUNT * (group + 1) / GROUPS; i++) {
    if ((unsigned)places[i] >= CELLS)
      continue;
    T *row = table + (long)places[i] * WIDTH;
    for (long k = 0; k < WIDTH; k++) {
#if HAS_UPDATES
      const T x = updates[i * WIDTH + k];
#else
      const T x = 1;
#endif
#if REPLACES
      row[k] = x;
#elif ADDS
      row[k] += x;
#else
      row[k] = row[k] > x ? row[k] : x;
#endif
    }
  }
}
