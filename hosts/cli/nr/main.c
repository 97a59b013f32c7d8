// `balun nr`: parses the command line and hands over to one of its commands.
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "capture/capture.h"
#include "nr/nr.h"

static const char help[] =
    "Usage: balun nr COMMAND [OPTION]...\n"
    "Send and receive the shared channels of 5G NR: PUSCH and PDSCH.\n"
    "\n"
    "  balun nr describe CONFIG                       check it, and show block sizes and DMRS\n"
    "  balun nr transmit CONFIG BITS.npy -o GRID.npy  make the resource grid of one slot\n"
    "  balun nr receive CONFIG GRID.npy -o BITS.npy   decode a grid, or a slot of samples\n"
    "  balun nr build receiver [CONFIG...] -o FILE    save one, which then needs no Python\n"
    "  balun nr build transmitter [CONFIG...] -o FILE\n"
    "  balun nr simulate [OPTION]...                  measure throughput; see its --help\n"
    "  balun nr capture FILE.pcap [-o GRIDS.npy]      read O-RAN packets; see its --help\n"
    "\n"
    "CONFIG is JSON. BITS has one bit in each element, UE after UE. A GRID is complex\n"
    "[antenna, symbol, subcarrier], and samples are [antenna, sample]; with several cells,\n"
    "both have those as a first axis. If a CRC fails, receive exits with 1.\n"
    "\n"
    "  -d, --device NAME        as for other commands\n"
    "  -o, --output PATH        where to write\n"
    "      --json               print JSON instead of text\n"
    "      --receiver FILE      use a saved receiver\n"
    "      --transmitter FILE   use a saved transmitter\n"
    "      --carrier-hz F       the frequency whose phase the samples were sent with (default: 0)\n"
    "      --iterations N       of the LDPC decoder, at most (default: 10)\n"
    "      --early-stop 0|1     whether it stops at a good CRC (default: 1)\n"
    "      --profile            also time this slot, and each kernel of the receiver\n"
    "\n"
    "build takes the tightest bounds for its CONFIGs, but for those given here:\n"
    "  --cells N  --antennas N  --prb N  --ues N  --layers N  --streams N  --dmrs-symbols N\n"
    "  --bits-per-symbol N  --transform-precoding 0|1  --float16 0|1  --harq-processes N\n";

static int simulate(int argc, char **argv) {
  const char *words[argc + 1];
  words[0] = "balun.nr.simulation_command";
  for (int i = 1; i <= argc; i++)
    words[i] = argv[i];

  balun_error err;
  balun_cli_become_python(words, &err);
  fprintf(stderr, "balun: %s\n", err.message);
  return EXIT_FAILURE;
}

// Commands that parse their own options. They get the words from their name on.
static const struct {
  const char *name;
  int (*main)(int argc, char **argv);
} programs[] = {
    {"simulate", simulate},
    {"capture", balun_capture_main},
};

typedef struct command {
  const char *name, *operands;
  balun_cli_nr_command *run;
  int least_words, most_words;
  const char *letters; // of the options that it takes
} command;

// Options for bounds have the letters from 'A' on, in the order of their struct.
static const command commands[] = {
    {"describe", "CONFIG", balun_nr_describe_command, 1, 1, "j"},
    {"transmit", "CONFIG BITS.npy -o GRID.npy", balun_nr_transmit_command, 2, 2, "dot"},
    {"receive", "CONFIG GRID.npy -o BITS.npy", balun_nr_receive_command, 2, 2, "dojrcpLM"},
    {"build", "receiver|transmitter [CONFIG...] -o FILE", balun_nr_build_command, 1, INT_MAX,
     "doABCDEFGHIJKLM"},
};

static const struct option known[] = {
    {"device", required_argument, NULL, 'd'},
    {"output", required_argument, NULL, 'o'},
    {"json", no_argument, NULL, 'j'},
    {"receiver", required_argument, NULL, 'r'},
    {"transmitter", required_argument, NULL, 't'},
    {"carrier-hz", required_argument, NULL, 'c'},
    {"profile", no_argument, NULL, 'p'},
    {"cells", required_argument, NULL, 'A'},
    {"antennas", required_argument, NULL, 'B'},
    {"prb", required_argument, NULL, 'C'},
    {"ues", required_argument, NULL, 'D'},
    {"layers", required_argument, NULL, 'E'},
    {"streams", required_argument, NULL, 'F'},
    {"dmrs-symbols", required_argument, NULL, 'G'},
    {"bits-per-symbol", required_argument, NULL, 'H'},
    {"transform-precoding", required_argument, NULL, 'I'},
    {"float16", required_argument, NULL, 'J'},
    {"harq-processes", required_argument, NULL, 'K'},
    {"iterations", required_argument, NULL, 'L'},
    {"early-stop", required_argument, NULL, 'M'},
    {0},
};

#define REFUSE(...) balun_cli_fail(err, BALUN_INVALID, __VA_ARGS__)

static const char *name_of(int letter) {
  const struct option *option = known;
  while (option->val != letter)
    option++;
  return option->name;
}

static balun_status take_number(int letter, balun_cli_nr_options *options, balun_error *err) {
  char *end;
  double value = strtod(optarg, &end);
  bool is_bound = letter != 'c';
  if (end == optarg || *end || !(value >= 0 && value <= (is_bound ? INT32_MAX : 1e12)) ||
      (is_bound && value != floor(value)))
    return REFUSE("--%s needs a %snumber from 0 up, got '%s'", name_of(letter),
                  is_bound ? "whole " : "", optarg);

  if (is_bound)
    ((int32_t *)&options->bounds)[letter - 'A'] = (int32_t)value;
  else
    options->carrier_hz = value;
  return BALUN_OK;
}

static balun_status parse_options(int argc, char **argv, const command *chosen,
                                  balun_cli_nr_options *options, const char **device,
                                  balun_error *err) {
  for (int letter; (letter = getopt_long(argc, argv, ":d:o:", known, NULL)) != -1;) {
    if (letter == ':' || letter == '?')
      return balun_cli_refuse_option(letter, argv, err);
    if (!strchr(chosen->letters, letter))
      return REFUSE("%s has no use for --%s", chosen->name, name_of(letter));

    if (letter == 'd')
      *device = optarg;
    else if (letter == 'o')
      options->output = optarg;
    else if (letter == 'r' || letter == 't')
      options->saved = optarg;
    else if (letter == 'j')
      options->json = true;
    else if (letter == 'p')
      options->profile = true;
    else
      BALUN_TRY(take_number(letter, options, err));
  }

  options->n_words = argc - optind;
  options->words = argv + optind;
  return BALUN_OK;
}

static balun_status check_words(const command *chosen, const balun_cli_nr_options *options,
                                balun_error *err) {
  bool needs_output = strchr(chosen->letters, 'o') && chosen->run != balun_nr_receive_command;
  if (options->n_words < chosen->least_words || options->n_words > chosen->most_words ||
      (needs_output && !options->output))
    return REFUSE("expected: balun nr %s %s", chosen->name, chosen->operands);
  if (options->saved && (options->bounds.iterations != BALUN_NR_UNSET ||
                         options->bounds.early_stop != BALUN_NR_UNSET))
    return REFUSE("a saved receiver has its own --iterations and --early-stop");
  if (!options->output)
    return BALUN_OK;

  bool taken = options->saved && balun_cli_is_same_file(options->output, options->saved);
  for (int i = chosen->run == balun_nr_build_command; i < options->n_words; i++)
    taken |= balun_cli_is_same_file(options->output, options->words[i]);
  return taken ? REFUSE("-o %s would overwrite another file on this command line", options->output)
               : BALUN_OK;
}

static int run(const command *chosen, int argc, char **argv) {
  balun_cli_nr_options options = {0};
  memset(&options.bounds, BALUN_NR_UNSET, sizeof options.bounds);
  const char *device = NULL;
  balun_error err;
  if (parse_options(argc, argv, chosen, &options, &device, &err) != BALUN_OK ||
      check_words(chosen, &options, &err) != BALUN_OK)
    return balun_cli_misuse("nr", &err);

  balun_status status =
      strchr(chosen->letters, 'd') ? balun_device_open(device, &options.device, &err) : BALUN_OK;
  if (status == BALUN_OK)
    status = chosen->run(&options, &err);
  return balun_cli_exit_status(status, &err);
}

int balun_nr_main(int argc, char **argv) {
  balun_error err = {BALUN_INVALID, "expected a command after nr"};
  if (argc < 2)
    return balun_cli_misuse("nr", &err);
  for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
    if (strcmp(argv[1], programs[i].name) == 0)
      return programs[i].main(argc - 1, argv + 1);

  for (int i = 1; i < argc; i++)
    if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h") || !strcmp(argv[1], "help")) {
      fputs(help, stdout);
      return EXIT_SUCCESS;
    }
  for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
    if (strcmp(argv[1], commands[i].name) == 0)
      return run(&commands[i], argc - 1, argv + 1);

  balun_cli_fail(&err, BALUN_INVALID, "unknown command 'nr %s'", argv[1]);
  return balun_cli_misuse("nr", &err);
}
