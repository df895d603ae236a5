// What a report says of the hardware of the nodes that its verdict involves.
#pragma once

#include "dump/report/json_values.h"
#include "dump/report/text.h"

namespace hangtrace {

void add_machine_rows(const Report& report, std::vector<ReportRow>& rows);

Json symptoms_json(const Report& report);
Json kernels_json(const Report& report);

}  // namespace hangtrace
