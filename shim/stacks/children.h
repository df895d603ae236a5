// The stacks of this process's descendants.
#pragma once

#include "shim/stacks/images.h"

namespace hangtrace {

// Adds the main thread of each, except those that are ranks themselves or run the hook. `own` are this
// process's.
void add_children(Detail& detail, const Images& own);

}  // namespace hangtrace
