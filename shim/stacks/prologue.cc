#include "shim/stacks/prologue.h"

#include <deque>
#include <map>

#include "shim/stacks/instruction.h"

namespace hangtrace::x86 {
namespace {

// How far a register points below the stack pointer at entry, if that is a constant.
using Depth = std::optional<int64_t>;

struct State {
  Depth rsp;
  Depth rbp;
  Depth r11;  // where a loop that probes a large frame, page by page, ends

  friend bool operator==(const State&, const State&) = default;
};

Depth plus(Depth depth, int64_t bytes) { return depth ? Depth(*depth + bytes) : std::nullopt; }
Depth common(Depth a, Depth b) { return a == b ? a : std::nullopt; }

bool in_group(const Instruction& in, uint32_t opcode, int extension) {
  return in.opcode == opcode && in.extension == extension;
}
bool is_call(const Instruction& in) { return in.opcode == 0xe8 || in_group(in, 0xff, 2); }
bool is_jump(const Instruction& in) { return in.opcode == 0xe9 || in.opcode == 0xeb; }
bool is_branch(const Instruction& in) {
  return !in.vector && (in.opcode >> 4 == 0x7 || in.opcode >> 4 == 0x18);
}
bool is_padding(const Instruction& in) { return in.opcode == 0x90 || in.opcode == 0x11f; }
bool is_push(const Instruction& in) {
  return (in.opcode >= 0x50 && in.opcode <= 0x57) || in.opcode == 0x68 || in.opcode == 0x6a ||
         in.opcode == 0x9c || in_group(in, 0xff, 6);
}
bool is_pop(const Instruction& in) {
  return (in.opcode >= 0x58 && in.opcode <= 0x5f) || in.opcode == 0x8f || in.opcode == 0x9d;
}
// A return, a trap or a jump.
bool ends_block(const Instruction& in) {
  return in.opcode == 0xc2 || in.opcode == 0xc3 || in.opcode == 0xcc || in.opcode == 0xf4 ||
         in.opcode == 0x10b || is_jump(in) || in_group(in, 0xff, 4);
}

// The register that arithmetic or a move writes. Compilers change rsp in no other way.
int destination(const Instruction& in) {
  if (!in.wide || in.vector) return kNoRegister;
  if (in.opcode < 0x38) return (in.opcode & 2) != 0 ? in.reg : in.rm;
  if (in.opcode == 0x81 || in.opcode == 0x83) return in.extension == 7 ? kNoRegister : in.rm;
  if (in.opcode == 0x89) return in.rm;
  if (in.opcode == 0x8b || in.opcode == 0x8d || in.opcode >> 4 == 0x14) return in.reg;
  return kNoRegister;
}

Depth result(const Instruction& in, const State& state) {
  const auto depth = [&](int reg) {
    return reg == kRsp ? state.rsp : reg == kRbp ? state.rbp : std::nullopt;
  };
  if (in.opcode == 0x89) return depth(in.reg);
  if (in.opcode == 0x8b) return depth(in.rm);
  if (in.opcode == 0x8d) return plus(depth(in.base), -in.displacement);
  if (in_group(in, 0x81, 0) || in_group(in, 0x83, 0)) return plus(depth(in.rm), -in.immediate);
  if (in_group(in, 0x81, 5) || in_group(in, 0x83, 5)) return plus(depth(in.rm), in.immediate);
  return std::nullopt;
}

bool compares_rsp_with_r11(const Instruction& in) {
  return in.opcode == 0x39 && in.rm == kRsp && in.reg == kR11;
}

State execute(const Instruction& in, State state) {
  if (is_push(in)) {
    state.rsp = plus(state.rsp, 8);
  } else if (is_pop(in)) {
    state.rsp = plus(state.rsp, -8);
    if (in.rm == kRbp) state.rbp.reset();
  } else if (in.opcode == 0xc9) {  // leave
    state = {plus(state.rbp, -8)};
  } else if (is_call(in)) {
    state.r11.reset();
  } else if (const int reg = destination(in); reg == kRsp || reg == kRbp || reg == kR11) {
    (reg == kRsp ? state.rsp : reg == kRbp ? state.rbp : state.r11) = result(in, state);
  }
  return state;
}

// Follows every path through a function. A state only ever loses knowledge, so the walk ends.
class Paths {
 public:
  explicit Paths(std::span<const uint8_t> code) : code_(code) {}

  std::optional<State> state_at(size_t offset) {
    follow({0, {0}});
    // Only a table knows where a switch leads, so it may lead to any code that nothing else reaches.
    for (size_t at = 0; at_switch_ && at < code_.size();) {
      const auto in = decode(code_.subspan(at));
      if (!in) return std::nullopt;
      if (!is_padding(*in) && !states_.contains(at)) follow({at, *at_switch_});
      at += in->size;
    }
    const auto after = states_.upper_bound(offset);
    if (after == states_.begin()) return std::nullopt;
    const auto& [at, state] = *std::prev(after);
    const auto in = decode(code_.subspan(at));
    if (!in || offset >= at + in->size) return std::nullopt;
    return state;
  }

 private:
  struct Edge {
    size_t to;
    State state;
  };

  // Returns from calls come last. One that contradicts what is known of the code after it is taken for a
  // call that never returns.
  void follow(const Edge& start) {
    edges_.push_back(start);
    while (!edges_.empty() || !returns_.empty()) {
      const bool returning = edges_.empty();
      std::deque<Edge>& queue = returning ? returns_ : edges_;
      const Edge edge = queue.front();
      queue.pop_front();
      if (edge.to >= code_.size()) continue;
      const auto [known, fresh] = states_.try_emplace(edge.to, edge.state);
      State& state = known->second;
      if (!fresh) {
        if (returning && edge.state.rsp && edge.state.rsp != state.rsp) continue;
        const State merged{common(state.rsp, edge.state.rsp), common(state.rbp, edge.state.rbp),
                           common(state.r11, edge.state.r11)};
        if (merged == state) continue;
        state = merged;
      }
      step(edge.to, state);
    }
  }

  void step(size_t at, State state) {
    const auto in = decode(code_.subspan(at));
    if (!in) return;
    state = execute(*in, state);
    const size_t next = at + in->size;
    if (compares_rsp_with_r11(*in) && state.r11) {
      const auto loop = decode(code_.subspan(next));
      if (loop && loop->opcode == 0x75 && loop->immediate < 0) {
        edges_.push_back({next + loop->size, {state.r11, state.rbp}});
        return;
      }
    }
    if (is_jump(*in) || is_branch(*in)) edges_.push_back({next + in->immediate, state});
    if (in_group(*in, 0xff, 4) && state.rbp) {
      at_switch_ = State{at_switch_ ? common(at_switch_->rsp, state.rsp) : state.rsp, state.rbp};
    }
    if (is_call(*in)) {
      returns_.push_back({skip_padding(next), state});
    } else if (!ends_block(*in)) {
      edges_.push_back({next, state});
    }
  }

  size_t skip_padding(size_t at) const {
    for (auto in = decode(code_.subspan(at)); in && is_padding(*in); in = decode(code_.subspan(at)))
      at += in->size;
    return at;
  }

  std::span<const uint8_t> code_;
  std::map<size_t, State> states_;  // before each instruction
  std::deque<Edge> edges_;
  std::deque<Edge> returns_;
  std::optional<State> at_switch_;
};

}  // namespace

std::optional<uint64_t> frame_pointer_distance(std::span<const uint8_t> function, size_t offset) {
  const std::optional<State> state = Paths(function).state_at(offset);
  if (!state || !state->rsp || !state->rbp || *state->rsp < *state->rbp) return std::nullopt;
  return *state->rsp - *state->rbp;
}

bool ends_with_call(std::span<const uint8_t> code) noexcept {
  for (size_t size = 2; size <= code.size(); ++size) {
    const auto in = decode(code.last(size));
    if (in && in->size == size && is_call(*in)) return true;
  }
  return false;
}

}  // namespace hangtrace::x86
