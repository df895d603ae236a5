// What the JSON of show and diff has in common.
#pragma once

#include "dump/report/json_values.h"
#include "tools/inspector/history/timeline.h"

namespace hangtrace::inspector::history {

template <class T>
Json known(bool is_known, const T& value) {
  return is_known ? Json(value) : Json();
}

// It has the members that an operation has in the report, and more.
Json entry_json(const Snapshot& snapshot, const Entry& entry);

// Which of a process's records it is.
std::string_view moment(const Snapshot& snapshot);

Json overview(const Report& report);

}  // namespace hangtrace::inspector::history
