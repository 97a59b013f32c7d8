// The export command: the engine as a CMake project.
#include "commands/commands.h"

balun_status balun_export_command(const balun_options *options, balun_engine *engine,
                                  balun_error *err) {
  BALUN_TRY(balun_engine_export(engine, options->outputs[0], err));
  if (!options->json)
    return BALUN_OK;

  const balun_device_info *device = balun_device_describe(balun_engine_describe(engine)->device);
  return balun_cli_print_json(json_pack("{s:o, s:s}", "folder",
                                        balun_cli_json_text(options->outputs[0]), "target",
                                        device->target),
                              err);
}
