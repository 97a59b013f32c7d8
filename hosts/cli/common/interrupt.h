// For commands that must tidy up or report before they end.
#ifndef BALUN_CLI_INTERRUPT_H
#define BALUN_CLI_INTERRUPT_H

#include <stdbool.h>

// SIGINT or SIGTERM is then only noted, but another some seconds later ends the process.
void balun_cli_catch_interrupts(void);
// Any thread may ask.
bool balun_cli_interrupted(void);

#endif
