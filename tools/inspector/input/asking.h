// Asks a running job for its dumps and stacks, through its folder or its store.
#pragma once

#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector {

// Returns once all have answered, or after a fifth of the job's timeout. The selection then names the job by
// its id, and its premise has the answers. Throws Refusal if the path is no place where a job can be asked.
void ask_for_dumps(Selection& selection);

}  // namespace hangtrace::inspector
