// The model's only source of chance. A seed gives the same numbers with every standard library.
#pragma once

#include <initializer_list>

#include "dump/format/snapshot.h"

namespace hangtrace::model {

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  uint64_t word() { return combine(seed_, ++throws_); }
  int below(size_t limit) { return static_cast<int>(word() % limit); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  Duration up_to(Duration limit) { return Duration(word() % (limit.count() + 1)); }

  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t seed_;
  uint64_t throws_ = 0;
};

}  // namespace hangtrace::model
