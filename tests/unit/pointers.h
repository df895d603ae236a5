#pragma once

#include <vector>

namespace hangtrace {

// To each of the snapshots, which is how the analysis takes them.
auto pointers(auto&& snapshots) {
  std::vector<decltype(snapshots.data())> all;
  all.reserve(snapshots.size());
  for (auto& snapshot : snapshots) all.push_back(&snapshot);
  return all;
}

}  // namespace hangtrace
