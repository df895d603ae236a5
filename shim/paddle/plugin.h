// The one plugin that is traced: its type, its devices and its events.
#pragma once

#include "shim/paddle/table.h"

namespace hangtrace::paddle {

extern const CallSource kSource;

// Wraps the table that a plugin has just filled, if it is the first with collectives and its layout is known.
bool take_plugin(const Parameters& parameters) noexcept;

}  // namespace hangtrace::paddle
