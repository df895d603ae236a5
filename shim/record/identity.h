// Who and where this process is.
#pragma once

#include "dump/format/layout.h"
#include "dump/settings.h"

namespace hangtrace {

uint64_t random_id() noexcept;

// Fills all of a new header but its magic and instance.
void describe_process(live::Header& header, const Settings& settings, uint32_t nccl_version);

}  // namespace hangtrace
