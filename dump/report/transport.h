// What a report says of a stuck network.
#pragma once

#include "dump/report/json_values.h"
#include "dump/report/text.h"

namespace hangtrace {

// The start of the headline. Empty unless the links' counts have named ranks.
std::string network_accusation(const Report& report);

// "rank 137 (n017, mlx5_1)".
std::string end_text(const RankInfo& rank);
// "channel 3: 4 steps sent and not received".
std::string loss_text(const Hop& hop);

void add_transport_rows(const Report& report, std::vector<ReportRow>& rows);

Json links_json(const Report& report);
Json network_json(const Report& report);

}  // namespace hangtrace
