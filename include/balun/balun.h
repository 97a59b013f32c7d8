// Balun: compile signal-processing graphs into fused kernels and run them on a GPU or a CPU.
#ifndef BALUN_H
#define BALUN_H

#include "balun/blocks.h"
#include "balun/device.h"
#include "balun/engine.h"
#include "balun/export.h"
#include "balun/fapi.h"
#include "balun/file.h"
#include "balun/fronthaul.h"
#include "balun/graph.h"
#include "balun/kernel.h"
#include "balun/link.h"
#include "balun/nr.h"
#include "balun/nr_codec.h"
#include "balun/nr_coding.h"
#include "balun/nr_slot.h"
#include "balun/oran.h"
#include "balun/pipeline.h"
#include "balun/profile.h"
#include "balun/ptx.h"
#include "balun/queue.h"
#include "balun/stablehlo.h"
#include "balun/status.h"
#include "balun/stream.h"
#include "balun/types.h"

#endif
