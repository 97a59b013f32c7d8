// The command line of the three roles, and the printing of their reports.
#include "fronthaul/command.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files/files.h"

static const char help[] =
    "Usage: balun phy|ru|mac SCENARIO.json [OPTION]...\n"
    "A test bench for 5G NR over O-RAN 7.2x and FAPI (SCF " BALUN_FAPI_VERSION ").\n"
    "\n"
    "  balun phy SCENARIO         layer 1, between a MAC and a radio\n"
    "  balun ru SCENARIO          a radio unit, with simulated UEs or a recording\n"
    "  balun mac SCENARIO         a MAC that grants, runs HARQ and checks payloads\n"
    "  balun phy SCENARIO --all   all three, until the MAC is done\n"
    "\n"
    "Each runs until Ctrl-C, and then reports. The MAC exits with 1 if a payload was wrong.\n"
    "\n"
    "      --slots N         the MAC grants so many, and stops when HARQ has finished\n"
    "      --seconds S       the same in seconds; a PHY or a radio just stops\n"
    "      --capture FILE    write the fronthaul's frames as pcap, or as .pcapng\n"
    "      --dump FOLDER     the PHY writes the grids that fail, with their configurations\n"
    "      --name NAME       of the shared memory, to run several benches at once\n"
    "  -d, --device NAME     as for other commands\n"
    "      --json            report in JSON\n"
    "      --quiet           leave out the line each second\n";

#define REFUSE(...) balun_cli_fail(err, BALUN_INVALID, __VA_ARGS__)

const balun_role *balun_role_named(const char *name) {
  static const balun_role *const roles[] = {&balun_phy_role, &balun_ru_role, &balun_mac_role};
  for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
    if (strcmp(name, roles[i]->name) == 0)
      return roles[i];
  return NULL;
}

static balun_status parse_amount(const char *option, bool is_whole, double *out, balun_error *err) {
  char *end;
  *out = strtod(optarg, &end);
  if (*end || !(*out > 0 && *out <= (is_whole ? 1e12 : 1e9)) || (is_whole && *out != floor(*out)))
    return REFUSE("%s needs a %snumber above 0, got '%s'", option, is_whole ? "whole " : "",
                  optarg);
  return BALUN_OK;
}

static balun_status parse_options(int argc, char **argv, balun_role_options *o, balun_error *err) {
  static const struct option known[] = {
      {"slots", required_argument, NULL, 'n'},
      {"seconds", required_argument, NULL, 's'},
      {"capture", required_argument, NULL, 'c'},
      {"dump", required_argument, NULL, 'D'},
      {"name", required_argument, NULL, 'N'},
      {"device", required_argument, NULL, 'd'},
      {"all", no_argument, NULL, 'a'},
      {"json", no_argument, NULL, 'j'},
      {"quiet", no_argument, NULL, 'q'},
      {"help", no_argument, NULL, 'h'},
      {0},
  };

  for (int letter; (letter = getopt_long(argc, argv, ":d:h", known, NULL)) != -1;) {
    if (letter == ':' || letter == '?')
      return balun_cli_refuse_option(letter, argv, err);
    if (letter == 'n')
      BALUN_TRY(parse_amount("--slots", true, &o->slots, err));
    if (letter == 's')
      BALUN_TRY(parse_amount("--seconds", false, &o->seconds, err));

    o->capture = letter == 'c' ? optarg : o->capture;
    o->dump = letter == 'D' ? optarg : o->dump;
    o->name = letter == 'N' ? optarg : o->name;
    o->device = letter == 'd' ? optarg : o->device;
    o->all |= letter == 'a';
    o->json |= letter == 'j';
    o->quiet |= letter == 'q';
    o->help |= letter == 'h';
  }

  o->path = argv[optind];
  return o->help || argc - optind == 1 ? BALUN_OK
                                       : REFUSE("%s needs one SCENARIO.json", o->role->name);
}

static balun_status check_options(const balun_role_options *o, balun_error *err) {
  bool is_phy = o->role == &balun_phy_role, is_mac = o->role == &balun_mac_role;
  const char *useless = !is_phy && o->all                ? "--all"
                        : !is_phy && o->dump             ? "--dump"
                        : is_mac && o->capture           ? "--capture"
                        : !is_mac && !o->all && o->slots ? "--slots"
                                                         : NULL;
  if (useless)
    return REFUSE("%s alone has no use for %s", o->role->name, useless);
  if (o->slots && o->seconds)
    return REFUSE("give --slots or --seconds, not both");
  return BALUN_OK;
}

// What can be found wrong at once is, before any time goes into compiling.
static balun_status check_scenario(const balun_role_options *o, const balun_scenario *s,
                                   balun_error *err) {
  bool runs_ru = o->role == &balun_ru_role || (o->all && balun_scenario_runs_ru(s));
  if (runs_ru && !balun_scenario_runs_ru(s))
    return REFUSE("%s: its uplink comes from %s, not from `balun ru`", o->path,
                  s->has_ru ? "a capture" : "a real radio");

  if (s->transport == BALUN_OVER_ETHERNET &&
      ((o->role == &balun_phy_role && !s->phy.interface) || (runs_ru && !s->ru.interface)))
    return REFUSE("%s: %s.interface: Ethernet needs it", o->path,
                  runs_ru && !s->ru.interface ? "ru" : "phy");

  const char *read[] = {o->path,
                        s->capture.text,
                        s->recording.text,
                        s->phy.receiver.text,
                        s->phy.transmitter.text,
                        s->ru.receiver.text,
                        s->ru.transmitter.text};
  for (size_t i = 0; o->capture && i < sizeof read / sizeof *read; i++)
    if (balun_cli_is_same_file(o->capture, read[i]))
      return REFUSE("--capture would overwrite %s", read[i]);
  return BALUN_OK;
}

static balun_status print(const balun_role_options *o, json_t *report, balun_error *err) {
  if (o->json)
    return balun_cli_print_json(json_incref(report), err);

  const char *name;
  json_t *part;
  if (!o->all)
    balun_report_print(o->role->name, report);
  else
    json_object_foreach(report, name, part) balun_report_print(name, part);
  return BALUN_OK;
}

static balun_status run(const balun_role_options *o, balun_scenario *scenario, balun_error *err) {
  BALUN_TRY(check_scenario(o, scenario, err));
  scenario->name = o->name ? o->name : scenario->name;

  json_t *report = NULL;
  balun_error cause;
  balun_status status = (o->all ? balun_role_run_all : balun_role_run)(o, scenario, &report, err);
  if (report && print(o, report, &cause) != BALUN_OK && status == BALUN_OK)
    status = balun_cli_fail(err, cause.status, "%s", cause.message);
  json_decref(report);
  return status;
}

int balun_role_main(int argc, char **argv) {
  balun_role_options options = {.role = balun_role_named(argv[0])};
  balun_error err;
  if (parse_options(argc, argv, &options, &err) != BALUN_OK ||
      check_options(&options, &err) != BALUN_OK)
    return balun_cli_misuse(argv[0], &err);
  if (options.help) {
    fputs(help, stdout);
    return EXIT_SUCCESS;
  }

  balun_scenario *scenario = NULL;
  balun_status status = balun_scenario_read(options.path, &scenario, &err);
  if (status == BALUN_OK)
    status = run(&options, scenario, &err);
  balun_scenario_free(scenario);
  return balun_cli_exit_status(status, &err);
}
