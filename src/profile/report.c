// A profile as a table for people, as JSON, and as a trace for Perfetto.
#include "profile/report.h"

#include <iconv.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

static const char *bound_of(const balun_kernel_profile *kernel) {
  return kernel->is_memory_bound ? "memory" : "compute";
}

// ---- The table

// Places in one file share its name, as in "rx.py:4,7 fft.py:12".
static void print_places(balun_text *text, const balun_kernel_profile *kernel) {
  for (int i = 0; i < kernel->n_places; i++) {
    const char *place = kernel->places[i], *colon = strrchr(place, ':');
    bool same_file = i && colon && !strncmp(place, kernel->places[i - 1], colon + 1 - place);
    balun_print(text, "%s", same_file ? "," : " ");
    for (const char *c = same_file ? colon + 1 : place; *c; c++)
      balun_print(text, "%c", (unsigned char)*c < ' ' ? '?' : *c);
  }
}

static void print_row(balun_text *text, const balun_kernel_profile *k, int name_width,
                      double total_us) {
  balun_print(text, "%-*s %5d %9.1f %4.0f%%", name_width, k->name, k->runs, k->us,
              total_us > 0 ? 100 * k->runs * k->us / total_us : 0);
  if (k->floor_us > 0)
    balun_print(text, " %8.2f %8.2f %9.2f %6.1fx %-7s", k->bytes / 1e6, k->operations / 1e6,
                k->floor_us, k->us / k->floor_us, bound_of(k));
  else
    balun_print(text, " %8s %8s %9s %7s %-7s", "-", "-", "-", "-", "-");
  print_places(text, k);
  balun_print(text, "\n");
}

const char *balun_profile_table(balun_arena *arena, const balun_profile *profile) {
  double total_us = 0;
  int name_width = 0;
  for (int i = 0; i < profile->n_kernels; i++) {
    total_us += profile->kernels[i].runs * profile->kernels[i].us;
    name_width = (int)balun_max(name_width, (int64_t)strlen(profile->kernels[i].name));
  }

  const balun_device_info *device = balun_device_describe(profile->device);
  balun_text text = {.arena = arena};
  balun_print(&text, "%s (%s): %.1f us a run, and %.1f us for its kernels one by one\n",
              device->name, device->model, profile->timing.device_us, total_us);
  balun_print(&text, "%-*s %5s %9s %5s %8s %8s %9s %7s %-7s %s\n", name_width, "kernel", "runs",
              "us each", "share", "MB", "Mop", "floor us", "gap", "bound", "source lines");
  for (int i = 0; i < profile->n_kernels; i++)
    print_row(&text, &profile->kernels[i], name_width, total_us);
  return text.data;
}

// ---- JSON

// Escaped as UTF-16. A byte that is not UTF-8, as a file's name may hold, becomes U+FFFD.
static void print_string(balun_text *text, const char *string) {
  size_t left_bytes = strlen(string), room_bytes = 2 * left_bytes;
  uint16_t *units = BALUN_NEW(text->arena, uint16_t, left_bytes + 1);
  char *from = (char *)string, *to = (char *)units;

  iconv_t decoder = iconv_open("UTF-16LE", "UTF-8");
  if ((intptr_t)decoder == -1)
    balun_throw(text->arena, BALUN_UNAVAILABLE, "the C library cannot decode UTF-8");
  while (iconv(decoder, &from, &left_bytes, &to, &room_bytes) == (size_t)-1) {
    *(uint16_t *)to = 0xFFFD;
    from++, left_bytes--;
    to += 2, room_bytes -= 2;
  }
  iconv_close(decoder);

  balun_print(text, "\"");
  for (const uint16_t *u = units; *u; u++)
    balun_print(text, *u < ' ' || *u > '~' || *u == '"' || *u == '\\' ? "\\u%04x" : "%c", *u);
  balun_print(text, "\"");
}

// With %f, the host's locale could choose a decimal comma.
static void print_us(balun_text *text, const char *key, double us) {
  long long ps = llround(us * 1e6);
  balun_print(text, ", \"%s\": %lld.%06lld", key, ps / 1000000, ps % 1000000);
}

static void print_kernel(balun_text *text, const balun_kernel_profile *kernel) {
  balun_print(text, "{\"name\": ");
  print_string(text, kernel->name);
  balun_print(text, ", \"runs\": %d", kernel->runs);
  print_us(text, "us", kernel->us);
  if (kernel->floor_us > 0) {
    print_us(text, "floor_us", kernel->floor_us);
    balun_print(text, ", \"bytes\": %.0f, \"operations\": %.0f, \"bound\": \"%s\"", kernel->bytes,
                kernel->operations, bound_of(kernel));
  }

  balun_print(text, ", \"lines\": [");
  for (int i = 0; i < kernel->n_places; i++) {
    balun_print(text, "%s", i ? ", " : "");
    print_string(text, kernel->places[i]);
  }
  balun_print(text, "]}");
}

const char *balun_profile_json(balun_arena *arena, const balun_profile *profile) {
  balun_text text = {.arena = arena};
  balun_print(&text, "{\"device\": ");
  print_string(&text, balun_device_describe(profile->device)->name);
  print_us(&text, "device_us", profile->timing.device_us);
  print_us(&text, "call_us", profile->timing.call_us);

  balun_print(&text, ", \"kernels\": [");
  for (int i = 0; i < profile->n_kernels; i++) {
    balun_print(&text, "%s\n  ", i ? "," : "");
    print_kernel(&text, &profile->kernels[i]);
  }
  balun_print(&text, "\n]}\n");
  return text.data;
}

// ---- The trace

typedef enum track { WHOLE_RUN = 1, KERNELS, FLOORS } track;

static void name_track(balun_text *text, track number, const char *name) {
  balun_print(text,
              "{\"ph\": \"M\", \"pid\": 1, \"tid\": %d, \"name\": \"thread_name\", "
              "\"args\": {\"name\": \"%s\"}},\n",
              number, name);
}

// Leaves the object open. Perfetto counts whole nanoseconds.
static void open_slice(balun_text *text, track number, const char *name, int64_t start_ns,
                       int64_t length_ns) {
  balun_print(text, "{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"name\": ", number);
  print_string(text, name);
  print_us(text, "ts", (double)start_ns / 1000);
  print_us(text, "dur", (double)length_ns / 1000);
}

// The kernels' medians are laid end to end, in the order of a run. The first slice of each has its
// details.
const char *balun_profile_trace(balun_arena *arena, const balun_profile *profile,
                                const balun_dispatch_list *dispatches) {
  balun_text text = {.arena = arena};
  balun_print(&text, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n");
  name_track(&text, WHOLE_RUN, "a whole run");
  name_track(&text, KERNELS, "kernels, each timed by itself");
  name_track(&text, FLOORS, "floors");

  int64_t now_ns = 0;
  int n_detailed = 0;
  BALUN_EACH (dispatch, *dispatches) {
    const balun_kernel_profile *kernel = &profile->kernels[dispatch->launch];
    int64_t length_ns = llround(kernel->us * 1000);
    open_slice(&text, KERNELS, kernel->name, now_ns, length_ns);
    if (dispatch->launch == n_detailed) {
      balun_print(&text, ", \"args\": ");
      print_kernel(&text, kernel);
      n_detailed++;
    }
    balun_print(&text, "},\n");

    if (kernel->floor_us > 0) {
      int64_t floor_ns = balun_min(llround(kernel->floor_us * 1000), length_ns);
      open_slice(&text, FLOORS, bound_of(kernel), now_ns, floor_ns);
      balun_print(&text, "},\n");
    }
    now_ns += length_ns;
  }

  open_slice(&text, WHOLE_RUN, "run", 0, llround(profile->timing.device_us * 1000));
  balun_print(&text, "}\n]}\n");
  return text.data;
}
