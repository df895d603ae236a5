// A long list of operations in little memory.
#pragma once

#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dump/format/operation.h"

namespace hangtrace {

// It keeps what changes from one operation to the next, in blocks that its copies share. So it gives
// operations by value, and a reference to one lasts no longer than the step of a loop.
class OperationList {
 public:
  using value_type = Operation;

  // Keeps one block unpacked, so neighbours are quick to get. It is valid until the list changes.
  class Cursor {
   public:
    explicit Cursor(const OperationList& list) : list_(&list) {}
    Operation at(size_t index);

   private:
    const OperationList* list_;
    size_t block_ = ~size_t{0};
    std::vector<Operation> operations_;
  };

  class Iterator {
   public:
    using iterator_concept = std::bidirectional_iterator_tag;
    using value_type = Operation;
    using difference_type = ptrdiff_t;

    Iterator() = default;
    Iterator(const OperationList& list, size_t index)
        : cursor_(std::make_shared<Cursor>(list)), index_(index) {}

    Operation operator*() const { return cursor_->at(index_); }
    Iterator& operator++() { return ++index_, *this; }
    Iterator& operator--() { return --index_, *this; }
    Iterator operator++(int) { return {cursor_, index_++}; }
    Iterator operator--(int) { return {cursor_, index_--}; }
    bool operator==(const Iterator& other) const noexcept { return index_ == other.index_; }

   private:
    Iterator(std::shared_ptr<Cursor> cursor, size_t index) : cursor_(std::move(cursor)), index_(index) {}

    std::shared_ptr<Cursor> cursor_;  // a reverse iterator makes a copy for each operation
    size_t index_ = 0;
  };

  OperationList() = default;
  explicit OperationList(std::span<const Operation> operations);
  OperationList(std::initializer_list<Operation> operations) : OperationList(std::span(operations)) {}

  [[nodiscard]] size_t size() const noexcept { return blocks_.size() * kBlock + tail_.size(); }
  [[nodiscard]] bool empty() const noexcept { return tail_.empty(); }
  [[nodiscard]] Iterator begin() const { return {*this, 0}; }
  [[nodiscard]] Iterator end() const { return {*this, size()}; }
  [[nodiscard]] Operation at(size_t index) const { return Cursor(*this).at(index); }
  [[nodiscard]] std::vector<Operation> unpacked() const;

  // The last one can be changed in place, until another is added.
  Operation& back() { return tail_.back(); }
  Operation& emplace_back();
  void push_back(const Operation& operation);
  // `keep` may change each operation, and returns whether it stays.
  void rewrite(auto&& keep) {
    OperationList kept;
    for (Operation operation : *this) {
      if (keep(operation)) kept.push_back(operation);
    }
    *this = std::move(kept);
  }

 private:
  static constexpr size_t kBlock = 128;  // operations

  std::vector<std::shared_ptr<const std::string>> blocks_;
  std::vector<Operation> tail_;  // empty only if the list is
};

}  // namespace hangtrace
