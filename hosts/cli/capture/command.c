// The command line of `balun nr capture`, the choice of streams, and the listing as text or JSON.
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "capture/capture.h"
#include "files/files.h"

static const char help[] =
    "Usage: balun nr capture FILE.pcap [-o GRIDS.npy] [OPTION]...\n"
    "List the O-RAN streams in a pcap or pcapng file, and write their resource grids.\n"
    "\n"
    "  -o, --output PATH         complex64 [slot, stream, symbol, subcarrier]\n"
    "      --prb N               the carrier's PRBs\n"
    "      --iq-width BITS       of I and of Q, from 1 to 16\n"
    "      --compression KIND    bfp or none\n"
    "      --direction WAY       write only the uplink or the downlink\n"
    "      --eaxc ID             write only this eAxC; may be repeated\n"
    "  -d, --device NAME         where to decompress (default: cpu)\n"
    "      --json                print JSON instead of text\n"
    "\n"
    "--prb, --iq-width and --compression are needed only where several set-ups fit.\n";

static const char *const directions[] = {"uplink", "downlink"};
static const char *const compressions[] = {"none", "bfp"};

typedef struct request {
  const char *path, *output, *device;
  balun_capture_hints hints;
  int direction;
  bool json, help, picks_eaxcs, eaxcs[1 << 16];
} request;

// ---- The command line

static balun_status parse_number(const char *option, int least, int most, int *out,
                                 balun_error *err) {
  char *end;
  long value = strtol(optarg, &end, strncasecmp(optarg, "0x", 2) ? 10 : 16);
  if (end == optarg || *end || value < least || value > most)
    return balun_cli_fail(err, BALUN_INVALID, "%s needs a whole number from %d to %d, got '%s'",
                          option, least, most, optarg);
  *out = (int)value;
  return BALUN_OK;
}

static balun_status parse_word(const char *option, const char *const *words, int *out,
                               balun_error *err) {
  *out = !strcasecmp(optarg, words[1]);
  if (strcasecmp(optarg, words[*out]) != 0)
    return balun_cli_fail(err, BALUN_INVALID, "%s needs %s or %s, got '%s'", option, words[0],
                          words[1], optarg);
  return BALUN_OK;
}

static balun_status parse_option(int letter, char **argv, request *r, balun_error *err) {
  int eaxc = 0;
  switch (letter) {
  case 'o':
    r->output = optarg;
    return BALUN_OK;
  case 'd':
    r->device = optarg;
    return BALUN_OK;
  case 'j':
    r->json = true;
    return BALUN_OK;
  case 'h':
    r->help = true;
    return BALUN_OK;
  case 'p':
    return parse_number("--prb", 1, BALUN_ORAN_MAX_PRB, &r->hints.n_prb, err);
  case 'w':
    return parse_number("--iq-width", 1, 16, &r->hints.width, err);
  case 'c':
    return parse_word("--compression", compressions, &r->hints.compression, err);
  case 'D':
    return parse_word("--direction", directions, &r->direction, err);
  case 'e':
    BALUN_TRY(parse_number("--eaxc", 0, 0xFFFF, &eaxc, err));
    r->picks_eaxcs = r->eaxcs[eaxc] = true;
    return BALUN_OK;
  default:
    return balun_cli_refuse_option(letter, argv, err);
  }
}

static balun_status parse(int argc, char **argv, request *r, balun_error *err) {
  static const struct option known[] = {
      {"output", required_argument, NULL, 'o'},
      {"device", required_argument, NULL, 'd'},
      {"prb", required_argument, NULL, 'p'},
      {"iq-width", required_argument, NULL, 'w'},
      {"compression", required_argument, NULL, 'c'},
      {"direction", required_argument, NULL, 'D'},
      {"eaxc", required_argument, NULL, 'e'},
      {"json", no_argument, NULL, 'j'},
      {"help", no_argument, NULL, 'h'},
      {0},
  };
  for (int letter; (letter = getopt_long(argc, argv, ":o:d:h", known, NULL)) != -1;)
    BALUN_TRY(parse_option(letter, argv, r, err));
  if (r->help)
    return BALUN_OK;
  if (argc - optind != 1)
    return balun_cli_fail(err, BALUN_INVALID, "capture needs one FILE, pcap or pcapng");
  r->path = argv[optind];

  struct stat in;
  if (!r->output || stat(r->path, &in) != 0)
    return BALUN_OK;
  if (!S_ISREG(in.st_mode))
    return balun_cli_fail(err, BALUN_INVALID, "-o reads %s twice, so it must be a file", r->path);
  if (balun_cli_is_same_file(r->output, r->path))
    return balun_cli_fail(err, BALUN_INVALID, "-o %s would overwrite the capture", r->output);
  return BALUN_OK;
}

// ---- The listing

static void print_fit(FILE *to, const balun_capture_fit *fit) {
  if (fit->setup.has_header)
    fputs("headers that say", to);
  for (int number = 0; number < BALUN_CAPTURE_FORMATS; number++) {
    balun_iq_format format = balun_capture_format(number);
    if (fit->formats >> number & 1)
      fprintf(to, fit->setup.has_header ? " %s of %d bits," : "--compression %s --iq-width %d",
              compressions[format.compression], format.width);
  }
  fprintf(to, " --prb %d%s", fit->setup.n_prb, fit->is_whole ? "" : " or more");
}

static void print_fits(FILE *to, const balun_capture_stream *s, const char *separator) {
  for (int i = 0; i < s->n_fits; i++) {
    fputs(i ? separator : "", to);
    print_fit(to, &s->fits[i]);
    if (s->n_fits > 1 && s->chosen.n_messages && s->chosen.formats == s->fits[i].formats &&
        s->chosen.setup.has_header == s->fits[i].setup.has_header)
      fputs(" (taken)", to);
  }
  fputs(s->n_fits ? "" : "no uncompressed or block floating-point format", to);
}

typedef struct address_text {
  char text[18];
} address_text;

static address_text name_address(const uint8_t *a) {
  address_text name;
  snprintf(name.text, sizeof name.text, "%02x:%02x:%02x:%02x:%02x:%02x", a[0], a[1], a[2], a[3],
           a[4], a[5]);
  return name;
}

static void print_stream(const balun_capture_stream *s) {
  printf("\n%s eAxC %d, DU %s, RU %s", directions[s->direction], s->eaxc, name_address(s->du).text,
         name_address(s->ru).text);
  if (s->vlan != BALUN_NO_VLAN)
    printf(", VLAN %d", s->vlan);
  if (s->filter)
    printf(", filter %d", s->filter);
  if (s->grid_index >= 0)
    printf(": stream %d of the grids", s->grid_index);

  printf("\n  %" PRIu64 " C-plane and %" PRIu64 " U-plane messages", s->n_control, s->n_user);
  if (s->n_duplicates)
    printf(", %" PRIu64 " of them duplicates", s->n_duplicates);
  if (s->n_user) {
    printf("\n  frame.subframe.slot.symbol %d.%d.%d.%d to %d.%d.%d.%d\n  fits ", s->first.frame,
           s->first.subframe, s->first.slot, s->first.symbol, s->last.frame, s->last.subframe,
           s->last.slot, s->last.symbol);
    print_fits(stdout, s, "\n    or ");
  }
  putchar('\n');
}

static void print_capture(const balun_capture *c) {
  printf("%s: %" PRIu64 " frames, %d streams; %" PRIu64 " not O-RAN, %" PRIu64
         " unsupported, %" PRIu64 " malformed\n",
         c->path, c->n_frames, c->n_streams, c->n_foreign, c->n_unsupported, c->n_malformed);
  for (int i = 0; i < c->n_streams; i++)
    print_stream(c->streams[i]);
}

static json_t *json_fits(const balun_capture_fit *fits, int count) {
  json_t *list = json_array();
  for (const balun_capture_fit *fit = fits; fit < fits + count; fit++) {
    for (int number = 0; number < BALUN_CAPTURE_FORMATS; number++) {
      balun_iq_format format = balun_capture_format(number);
      if (fit->formats >> number & 1)
        json_array_append_new(
            list, json_pack("{sssisbsisb}", "compression", compressions[format.compression],
                            "iq_width", format.width, "compression_header", fit->setup.has_header,
                            "prb", fit->setup.n_prb, "prb_is_exact", fit->is_whole));
    }
  }
  return list;
}

static json_t *json_time(const balun_capture_stream *s, const balun_oran_header *h) {
  return !s->n_user ? json_null()
                    : json_pack("{sisisisi}", "frame", h->frame, "subframe", h->subframe, "slot",
                                h->slot, "symbol", h->symbol);
}

static json_t *json_unless_negative(int value) {
  return value < 0 ? json_null() : json_integer(value);
}

static json_t *json_stream(const balun_capture_stream *s) {
  json_t *stream =
      json_pack("{sssisssssosi}", "direction", directions[s->direction], "eaxc", s->eaxc, "du",
                name_address(s->du).text, "ru", name_address(s->ru).text, "vlan",
                json_unless_negative(s->vlan), "filter", s->filter);
  json_object_update_new(stream,
                         json_pack("{sIsIsIsoso}", "control_messages", (json_int_t)s->n_control,
                                   "user_messages", (json_int_t)s->n_user, "duplicates",
                                   (json_int_t)s->n_duplicates, "first", json_time(s, &s->first),
                                   "last", json_time(s, &s->last)));
  json_object_update_new(stream, json_pack("{sososo}", "fits", json_fits(s->fits, s->n_fits),
                                           "taken", json_fits(&s->chosen, s->chosen.n_messages > 0),
                                           "grid_index", json_unless_negative(s->grid_index)));
  return stream;
}

static json_t *json_capture(const balun_capture *c, json_t *slots) {
  json_t *streams = json_array();
  for (int i = 0; i < c->n_streams; i++)
    json_array_append_new(streams, json_stream(c->streams[i]));
  return json_pack("{sIsIsIsIsbsosO}", "frames", (json_int_t)c->n_frames, "foreign",
                   (json_int_t)c->n_foreign, "unsupported", (json_int_t)c->n_unsupported,
                   "malformed", (json_int_t)c->n_malformed, "truncated", c->is_cut, "streams",
                   streams, "slots", slots);
}

// ---- The grids

static balun_status refuse_stream(const request *r, const balun_capture_stream *s,
                                  balun_error *err) {
  char fits[800] = "";
  FILE *text = fmemopen(fits, sizeof fits - 1, "w");
  if (text) {
    print_fits(text, s, "; or ");
    fclose(text);
  }
  return balun_cli_fail(err, BALUN_INVALID,
                        "%s: the options do not pick one set-up for %s eAxC %d. Its packets fit %s",
                        r->path, directions[s->direction], s->eaxc, fits);
}

// PRACH has a filter, and is on no resource grid. A stream that nothing fits may be one bad packet.
static balun_status pick_streams(const request *r, const balun_capture *c, int *n_grids, int *n_prb,
                                 balun_error *err) {
  for (int i = 0; i < c->n_streams; i++) {
    balun_capture_stream *s = c->streams[i];
    if (!s->n_fits || s->filter || (r->direction >= 0 && r->direction != (int)s->direction) ||
        (r->picks_eaxcs && !r->eaxcs[s->eaxc]))
      continue;
    if (!s->chosen.n_messages)
      return refuse_stream(r, s, err);

    s->grid_index = (*n_grids)++;
    *n_prb = s->chosen.setup.n_prb > *n_prb ? s->chosen.setup.n_prb : *n_prb;
  }

  if (!*n_grids)
    return balun_cli_fail(err, BALUN_INVALID,
                          "%s has no %sU-plane stream that is uncompressed or block floating point",
                          r->path, r->direction >= 0 || r->picks_eaxcs ? "such " : "");
  return BALUN_OK;
}

static balun_status run(const request *r, balun_capture *capture, json_t *slots, balun_error *err) {
  BALUN_TRY(balun_capture_survey(r->path, r->hints, capture, err));
  if (capture->is_cut)
    fprintf(stderr, "balun: %s is cut short or damaged after frame %" PRIu64 "\n", r->path,
            capture->n_frames);

  int n_grids = 0, n_prb = 0;
  if (r->output) {
    balun_device *device;
    BALUN_TRY(pick_streams(r, capture, &n_grids, &n_prb, err));
    BALUN_TRY(balun_device_open(r->device, &device, err));
    BALUN_TRY(balun_capture_write_grids(capture, n_grids, n_prb, device, r->output, slots, err));
  }

  if (r->json)
    return balun_cli_print_json(json_capture(capture, slots), err);
  print_capture(capture);
  if (r->output)
    printf("\nwrote %s: complex64[%zu,%d,14,%d], slot by stream by symbol by subcarrier\n",
           r->output, json_array_size(slots), n_grids, 12 * n_prb);
  return BALUN_OK;
}

int balun_capture_main(int argc, char **argv) {
  request r = {.device = "cpu", .hints = {-1, -1, -1}, .direction = -1};
  balun_error err;
  if (parse(argc, argv, &r, &err) != BALUN_OK)
    return balun_cli_misuse("nr capture", &err);
  if (r.help) {
    fputs(help, stdout);
    return EXIT_SUCCESS;
  }

  balun_capture capture;
  json_t *slots = json_array();
  balun_status status = run(&r, &capture, slots, &err);
  balun_capture_free(&capture);
  json_decref(slots);
  return balun_cli_exit_status(status, &err);
}
