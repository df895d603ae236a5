// Flight Recorder dumps among the inspector's inputs. A dump means little without its peers'.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "tools/inspector/flight_recorder/conversion.h"
#include "tools/inspector/input/foreign.h"
#include "tools/inspector/input/unpacking.h"
#include "tools/inspector/terminal/progress.h"

namespace hangtrace::inspector {
namespace {

namespace fs = std::filesystem;
using namespace flight_recorder;

struct File {
  std::string path;
  std::vector<std::string> place;  // the folders that it is in, and then its name without the rank
  RankTrace content;
};

std::string read_bytes(const std::string& path, size_t limit) {
  std::optional<std::string> bytes = read_file(path, limit);
  if (!bytes) throw FormatError(std::strerror(errno));
  return std::move(*bytes);
}

// A dump does not hold its rank. PyTorch puts it at the end of the name.
void read_name(File& file) {
  std::error_code ignored;
  fs::path path = fs::absolute(file.path, ignored).lexically_normal();
  for (const char* compressed : {".gz", ".xz", ".zst", ".bz2"}) {
    if (path.extension() == compressed) path.replace_extension();
  }
  const std::string extension = path.extension();
  const bool typed = extension == ".json" || extension == ".pkl" || extension == ".pickle";
  const std::string name = typed ? path.stem() : path.filename();
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  int32_t& rank = file.content.rank;
  if (std::from_chars(name.data() + digits, name.data() + name.size(), rank).ec != std::errc() ||
      rank >= kMaxRanks)
    throw FormatError("a Flight Recorder dump whose name does not end in its rank");
  for (const fs::path& folder : path.parent_path()) file.place.push_back(folder);
  file.place.push_back("/" + name.substr(0, digits) + (typed ? extension : ""));
}

void check_rank(const RankTrace& content) {
  for (const Group& group : content.trace.groups) {
    if (group.ranks.content && std::ranges::count(*group.ranks.content, content.rank) == 0) {
      throw FormatError(
          fmt::format("its name ends in {}, but that rank is not in its process groups", content.rank));
    }
  }
}

template <class Content>
class Pool {
 public:
  void share(Shared<Content>& shared) {
    if (shared.content) shared.content = known_.try_emplace(shared.key, shared.content).first->second;
  }

 private:
  std::unordered_map<uint64_t, std::shared_ptr<const Content>> known_;
};

class Traces : public Origin {
 public:
  explicit Traces(std::vector<std::string>& skipped) : skipped_(skipped) {}

  // Files are one job unless a rank comes twice. Then each folder is looked at alone, and at last each
  // prefix.
  void add_jobs(std::vector<File> files, size_t depth) {
    std::unordered_set<int32_t> ranks;
    if (std::ranges::all_of(files,
                            [&](const File& file) { return ranks.insert(file.content.rank).second; })) {
      add_job(std::move(files));
      return;
    }
    std::map<std::string, std::vector<File>> parts;
    for (File& file : files) {
      // Names such as rank_1 and rank_01 differ in nothing else.
      const std::string key = depth < file.place.size() ? file.place[depth] : file.path;
      parts[key].push_back(std::move(file));
    }
    for (auto& [key, part] : parts) add_jobs(std::move(part), depth + 1);
  }

  [[nodiscard]] size_t size() const override { return paths_.size(); }
  [[nodiscard]] std::string name(size_t dump) const override { return paths_[dump]; }

  void read(std::span<const size_t> dumps, Want want, const Take& take) override {
    for (const size_t dump : dumps) take(dump, Reading::of(converted_[dump].snapshot(want)));
  }

 private:
  void add_job(std::vector<File> files) {
    // They would give `healthy` for a job that hangs in its set-up.
    if (std::ranges::all_of(files, [](const File& file) {
          return file.content.trace.entries.empty() && file.content.trace.evicted.empty();
        })) {
      for (const File& file : files)
        skipped_.push_back(
            file.path +
            ": no rank has recorded an operation: the job was still starting, or Flight Recorder was off");
      return;
    }
    std::ranges::sort(files, {}, [](const File& file) { return file.content.rank; });
    std::vector<RankTrace> traces;
    for (File& file : files) {
      paths_.push_back(std::move(file.path));
      traces.push_back(std::move(file.content));
    }
    std::ranges::move(convert(std::move(traces), converted_.size()), std::back_inserter(converted_));
  }

  std::vector<std::string>& skipped_;  // used only while jobs are added
  std::vector<std::string> paths_;
  std::vector<Converted> converted_;
};

Reading leave_for_later(InputFile& file, Want /*want*/) {
  Foreign::Trace trace{file.path};
  if (!file.regular) {
    std::string& bytes = trace.bytes.emplace();
    file.read_all([&](std::string_view piece) {
      file.unpacking->hold(piece.size());
      check_size((bytes += piece).size());
    });
  }
  Reading reading;
  reading.foreign.traces.push_back(std::move(trace));
  return reading;
}

}  // namespace

std::unique_ptr<Origin> read_traces(std::vector<Foreign::Trace> paths, std::vector<std::string>& skipped) {
  std::ranges::sort(paths, {}, &Foreign::Trace::path);
  paths.erase(std::ranges::unique(paths, {}, &Foreign::Trace::path).begin(), paths.end());
  std::vector<File> files;
  Pool<std::vector<int32_t>> ranks;
  Pool<Stack> sites;
  Progress progress("reading Flight Recorder dumps", paths.size());
  for (auto& [path, bytes] : paths) {
    progress.advance();
    try {
      std::error_code error;
      if (const uintmax_t size = fs::file_size(path, error); !error && !bytes) check_size(size);
      File file{.path = path,
                .content = {.trace = parse_trace(bytes ? std::exchange(*bytes, {})
                                                       : read_bytes(path, kMaxFileSize + 1))}};
      read_name(file);
      check_rank(file.content);
      for (Group& group : file.content.trace.groups) ranks.share(group.ranks);
      for (Shared<Stack>& site : file.content.trace.sites) sites.share(site);
      files.push_back(std::move(file));
    } catch (const FormatError& error) {
      skipped.push_back(path + ": " + error.what());
    }
  }
  auto traces = std::make_unique<Traces>(skipped);
  if (!files.empty()) traces->add_jobs(std::move(files), 0);
  return traces;
}

constexpr Reader kFlightRecorderReader{
    [](const InputFile& file) { return (file.regular || file.depth != 0) && is_trace(file.start); },
    leave_for_later};

}  // namespace hangtrace::inspector
