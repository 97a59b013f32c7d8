// The `balun` command: parses the command line, opens the program, and hands over to a command.
// Exits with 0 on success, 1 on failure and 2 for a command line that makes no sense.
// Ctrl-C ends it by that signal, as a shell's loop expects.
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "fronthaul/command.h"
#include "nr/nr.h"

#define MAX_SECONDS 3600
#define MAX_JOBS 256

static const char help[] =
    "Usage: balun COMMAND [OPTION]...\n"
    "Compile signal processing into fused kernels, and run it on a GPU or a CPU.\n"
    "\n"
    "  balun devices [--test]               list the devices, the best first, or test them\n"
    "  balun compile FILE [-o OUT.balun]    compile, and save the engine\n"
    "  balun run FILE INPUT... -o OUT.npy   run once, with one -o for each output\n"
    "  balun run STREAM INPUT -o OUT        stream SigMF, WAV, raw samples or - (a pipe)\n"
    "  balun bench FILE [INPUT...]          time runs, on noise unless given inputs\n"
    "  balun profile FILE [INPUT...]        time each kernel against its floor; -o writes a trace\n"
    "  balun explain FILE                   show what each kernel holds, why, and its source\n"
    "  balun export FILE -o FOLDER          write a CMake project in C that needs no Balun\n"
    "  balun gnuradio FLOWGRAPH [ARG...]    run a GNU Radio .py or .grc with its blocks fused\n"
    "  balun cuda PROGRAM [ARG...]          run a CUDA program on any device; see its --help\n"
    "  balun check FILE...                  run StableHLO's self-checking test files or folders\n"
    "  balun nr COMMAND                     send, receive and simulate 5G NR; see its --help\n"
    "  balun phy|ru|mac SCENARIO            run 5G NR over O-RAN and FAPI; see their --help\n"
    "\n"
    "FILE is StableHLO text or a saved engine. An INPUT is .npy, WAV, SigMF or raw samples.\n"
    "bench and explain also take a STREAM.\n"
    "\n"
    "  -d, --device NAME   cpu, cuda, opencl, hip, level-zero, cuda:1, or cuda:sm_90 to compile\n"
    "                      without that GPU (default: $BALUN_DEVICE, else the best present)\n"
    "  -o, --output PATH   where to write\n"
    "      --format TYPE   of a raw INPUT: cf32, ci16, ci8, cu8, rf32 and so on\n"
    "      --json          print JSON instead of text\n"
    "      --seconds S     how long bench or profile measures (default: 1)\n"
    "      --tune[=S]      try other plans for up to S seconds (default: 60) and keep the\n"
    "                      fastest; compile and explain then take INPUTs too, as examples\n"
    "      --no-source     leave the generated source out of explain\n"
    "      --strict        check holds every result to the file's own tolerance\n"
    "      --jobs N        how many files check runs at once (default: 1)\n"
    "  -h, --help          print this help\n"
    "      --version       print the version\n";

typedef struct command {
  const char *name;
  balun_cli_command *run;
  bool takes_program, takes_inputs;
  int max_outputs;
} command;

static const command commands[] = {
    {"devices", balun_devices_command, false, false, 0},
    {"compile", balun_compile_command, true, false, 1},
    {"run", balun_run_command, true, true, INT_MAX},
    {"bench", balun_bench_command, true, true, 0},
    {"profile", balun_profile_command, true, true, 1},
    {"explain", balun_explain_command, true, false, 0},
    {"export", balun_export_command, true, false, 1},
    {"check", balun_check_command, false, true, 0},
};

typedef enum request { RUN_COMMAND, SHOW_HELP, SHOW_VERSION, MISUSE } request;

#define REFUSE(...) (balun_cli_fail(err, BALUN_INVALID, __VA_ARGS__), MISUSE)

// Without text, `seconds` stays as it is.
static bool parse_seconds(const char *text, double *seconds) {
  if (!text)
    return true;

  char *end;
  *seconds = strtod(text, &end);
  return !*end && *seconds > 0 && *seconds <= MAX_SECONDS;
}

static bool parse_jobs(const char *text, int *jobs) {
  char *end;
  long count = strtol(text, &end, 10);
  *jobs = (int)count;
  return !*end && count >= 1 && count <= MAX_JOBS;
}

static request parse_options(int argc, char **argv, balun_options *options, balun_error *err) {
  static const struct option known[] = {
      {"device", required_argument, NULL, 'd'},
      {"output", required_argument, NULL, 'o'},
      {"format", required_argument, NULL, 'F'},
      {"json", no_argument, NULL, 'j'},
      {"seconds", required_argument, NULL, 's'},
      {"no-source", no_argument, NULL, 'n'},
      {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'v'},
      {"tune", optional_argument, NULL, 't'},
      {"strict", no_argument, NULL, 'S'},
      {"test", no_argument, NULL, 'T'},
      {"jobs", required_argument, NULL, 'J'},
      {0},
  };

  for (int letter; (letter = getopt_long(argc, argv, ":d:o:h", known, NULL)) != -1;) {
    switch (letter) {
    case 'd':
      options->device = optarg;
      break;
    case 'o':
      options->outputs[options->n_outputs++] = optarg;
      break;
    case 'F':
      options->format = optarg;
      break;
    case 'j':
      options->json = true;
      break;
    case 'n':
      options->no_source = true;
      break;
    case 's':
      if (!parse_seconds(optarg, &options->seconds))
        return REFUSE("--seconds needs a number from 0 to %d, got '%s'", MAX_SECONDS, optarg);
      break;
    case 't':
      options->tune_seconds = BALUN_TUNE_SECONDS;
      if (!parse_seconds(optarg, &options->tune_seconds))
        return REFUSE("--tune needs seconds from 0 to %d, got '%s'", MAX_SECONDS, optarg);
      break;
    case 'T':
      options->test = true;
      break;
    case 'S':
      options->strict = true;
      break;
    case 'J':
      if (!parse_jobs(optarg, &options->jobs))
        return REFUSE("--jobs needs a whole number from 1 to %d, got '%s'", MAX_JOBS, optarg);
      break;
    case 'h':
      return SHOW_HELP;
    case 'v':
      return SHOW_VERSION;
    default:
      balun_cli_refuse_option(letter, argv, err);
      return MISUSE;
    }
  }
  return RUN_COMMAND;
}

static const command *find_command(const char *name) {
  for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
    if (strcmp(name, commands[i].name) == 0)
      return &commands[i];
  return NULL;
}

static request check_outputs(const balun_options *options, balun_error *err) {
  for (int o = 0; o < options->n_outputs; o++) {
    const char *path = options->outputs[o];
    bool taken = balun_cli_is_same_file(path, options->program);
    for (int i = 0; i < options->n_inputs; i++)
      taken |= strcmp(path, "-") != 0 && balun_cli_is_same_file(path, options->inputs[i]);
    for (int other = 0; other < o; other++)
      taken |= balun_cli_is_same_file(path, options->outputs[other]);
    if (taken)
      return REFUSE("-o %s would overwrite another file on this command line", path);
  }
  return RUN_COMMAND;
}

static request parse_words(int count, char **words, balun_options *options, const command **chosen,
                           balun_error *err) {
  if (count == 0)
    return REFUSE(
        "expected a command: devices, compile, run, bench, profile, explain, export or check");
  if (strcmp(words[0], "help") == 0)
    return SHOW_HELP;

  const command *c = *chosen = find_command(words[0]);
  if (!c)
    return REFUSE("unknown command '%s'", words[0]);
  if (c->takes_program && count < 2)
    return REFUSE("%s needs a FILE of StableHLO text or a saved engine", c->name);
  if (c->run == balun_check_command && count < 2)
    return REFUSE("check needs a FILE or a folder of self-checking tests");
  if (c->run == balun_export_command && options->n_outputs == 0)
    return REFUSE("export needs -o and a new folder");

  int used = c->takes_program ? 2 : 1;
  if (options->test && c->run != balun_devices_command)
    return REFUSE("%s has no use for --test", c->name);
  if (options->format && (!c->takes_program || count == used))
    return REFUSE("--format needs an INPUT");
  if (options->tune_seconds > 0 && !c->takes_program)
    return REFUSE("%s has no use for --tune", c->name);
  if (count > used && !c->takes_inputs && options->tune_seconds == 0)
    return REFUSE("%s has no use for '%s'", c->name, words[used]);
  if (options->n_outputs > c->max_outputs)
    return REFUSE("%s has no use for -o %s", c->name, options->outputs[c->max_outputs]);

  options->program = c->takes_program ? words[1] : NULL;
  options->inputs = words + used;
  options->n_inputs = count - used;
  return options->program ? check_outputs(options, err) : RUN_COMMAND;
}

// Whatever is wrong with the files is found before any time goes into tuning.
static balun_status prepare(const command *chosen, balun_options *options, balun_engine **engine,
                            balun_error *err) {
  BALUN_TRY(balun_cli_open_program(options->program, options->device, engine, err));
  const balun_engine_info *info = balun_engine_describe(*engine);

  bool needs_all_files = chosen->run == balun_run_command;
  if (needs_all_files || options->n_inputs)
    BALUN_TRY(balun_cli_read_inputs(options, info, &options->files, err));
  if (needs_all_files)
    BALUN_TRY(balun_cli_check_count("-o options", info->outputs, info->n_outputs,
                                    options->n_outputs, err));
  return options->tune_seconds > 0 ? balun_cli_tune(options, engine, err) : BALUN_OK;
}

static balun_status execute(const command *chosen, balun_options *options, balun_error *err) {
  if (options->program && balun_cli_is_stream(options->program))
    return chosen->run == balun_run_command ? balun_cli_run_stream(options, err)
                                            : balun_cli_study_stream(chosen->run, options, err);

  balun_engine *engine = NULL;
  balun_status status = options->program ? prepare(chosen, options, &engine, err) : BALUN_OK;
  if (status == BALUN_OK)
    status = chosen->run(options, engine, err);

  balun_cli_free_inputs(&options->files);
  balun_engine_destroy(engine);
  return status;
}

// A write past the limit on a file's size then fails, and says so.
static void ignore(int signal_number) {
  (void)signal_number;
}

int main(int argc, char **argv) {
  signal(SIGXFSZ, ignore);
  if (argc > 1 && strcmp(argv[1], "nr") == 0)
    return balun_nr_main(argc - 1, argv + 1);
  if (argc > 1 && strcmp(argv[1], "cuda") == 0)
    return balun_cli_cuda_main(argc - 1, argv + 1);
  if (argc > 1 && balun_role_named(argv[1]))
    return balun_role_main(argc - 1, argv + 1);

  char *outputs[argc + 1];
  balun_options options = {.seconds = 1, .jobs = 1, .outputs = outputs};
  const command *chosen = NULL;
  balun_error err;

  if (argc > 1 && strcmp(argv[1], "gnuradio") == 0) {
    balun_cli_run_gnuradio(argv + 1, &err);
    fprintf(stderr, "balun: %s\n", err.message);
    return EXIT_FAILURE;
  }

  request wanted = parse_options(argc, argv, &options, &err);
  if (wanted == RUN_COMMAND)
    wanted = parse_words(argc - optind, argv + optind, &options, &chosen, &err);

  switch (wanted) {
  case SHOW_HELP:
    fputs(help, stdout);
    return EXIT_SUCCESS;
  case SHOW_VERSION:
    printf("balun %s\n", balun_version());
    return EXIT_SUCCESS;
  case MISUSE:
    return balun_cli_misuse("", &err);
  case RUN_COMMAND:
    break;
  }

  return balun_cli_exit_status(execute(chosen, &options, &err), &err);
}
