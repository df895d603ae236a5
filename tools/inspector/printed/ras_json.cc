#include <utility>

#include "tools/inspector/printed/ras.h"

namespace hangtrace::printed {
namespace {

// The status, a communicator, and a member.
constexpr size_t kLevels = 3;
constexpr size_t kMaxKeys = 64;
constexpr size_t kMaxMembers = size_t{1} << 22;
constexpr int64_t kInProgress = 7;

uint32_t version_in(std::string_view text) {
  const std::string_view minor = after(text, ".");
  return static_cast<uint32_t>(count_in(text) * 10000 + count_in(minor) * 100 + count_in(after(minor, ".")));
}

}  // namespace

void RasJson::close_object() {
  if (depth_-- > kLevels) return;
  const Object object = std::move(objects_.back());
  objects_.pop_back();
  const auto value = [&](std::string_view key) {
    const auto found = object.find(key);
    return found != object.end() ? std::string_view(found->second) : std::string_view();
  };
  if (objects_.empty()) {
    next_.version = version_in(value("nccl_version"));
    next_.moment = Moment::of(value("timestamp"));
    if (!next_.communicators.empty()) status_ = std::move(next_);
  } else if (objects_.size() == 1) {
    communicator_.id = hexadecimal(after(value("hash"), "0x"));
    communicator_.size = rank_in(value("size"));
    std::erase_if(communicator_.named,
                  [&](const auto& member) { return member.first >= communicator_.size; });
    if (!communicator_.named.empty()) next_.communicators.push_back(std::exchange(communicator_, {}));
  } else if (const int32_t place = rank_in(value("rank")); place >= 0 && ++members_ <= kMaxMembers) {
    RasMember& member = communicator_.named[place];
    member = {std::string(value("host")), static_cast<uint32_t>(count_in(value("pid"))),
              rank_in(value("cuda_dev"))};
    if (value("unresponsive") == "true") member.fate = Account::Fate::Silent;
    if (value("considered_dead") == "true") member.fate = Account::Fate::Dead;
    const int64_t error = number(value("async_error")).value_or(0);
    if (error > 0 && error < kInProgress) member.error = static_cast<uint8_t>(error);
    member.counted = value("init_state") == "0" && value("abort_flag") != "true";
    for (size_t call = 0; call < kRasCalls.size(); ++call)
      member.counts[call] = count_in(value(traits(kRasCalls[call]).name));
  }
}

// No key or value holds a quote or a brace, and a launcher's prefix has neither.
void RasJson::read(std::string_view line) {
  if (has(line, "\"nccl_version\"")) {
    line = line.substr(line.find("\"nccl_version\""));
    objects_.assign(depth_ = 1, {});
    next_ = {};
    communicator_ = {};
    members_ = 0;
  }
  for (size_t at = 0; !objects_.empty() && (at = line.find_first_of("{}\"")) != std::string_view::npos;) {
    const char mark = line[at];
    line.remove_prefix(at + 1);
    if (mark == '}') {
      close_object();
    } else if (mark == '{') {
      if (++depth_ <= kLevels) objects_.emplace_back();
    } else {
      const std::string_view key = up_to(line, "\"");
      line.remove_prefix(std::min(line.size(), line.find_first_not_of("\": ", key.size())));
      if (line.starts_with('[') || line.starts_with('{')) continue;
      const std::string_view text = up_to(line, "\",}");
      if (objects_.back().size() < kMaxKeys) objects_.back().emplace(key, text);
      line.remove_prefix(text.size() + (line.substr(text.size()).starts_with('"') ? 1 : 0));
    }
  }
}

}  // namespace hangtrace::printed
