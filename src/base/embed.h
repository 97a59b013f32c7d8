// Text that is kept in a file of its own, and built into the library. A path starts at src/.
#ifndef BALUN_BASE_EMBED_H
#define BALUN_BASE_EMBED_H

#define BALUN_EMBED(symbol, path)                                      \
  __asm__(".pushsection .rodata\n" #symbol ":\n.incbin \"" path "\"\n" \
          ".byte 0\n.popsection");                                     \
  extern const char symbol[] __attribute__((visibility("hidden")))

#endif
