#include "tools/inspector/input/asking.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "dump/base/random.h"
#include "dump/exchange/folder_exchange.h"
#include "dump/exchange/store_exchange.h"
#include "dump/report/words.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/input/store_origin.h"
#include "tools/inspector/terminal/progress.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLeastPatience = 1500ms;
constexpr Duration kBetweenLooks = 50ms;

// The library's own warning goes on to say what the job loses.
[[noreturn]] void refuse_to_ask(std::string_view problem) {
  throw Refusal(fmt::format("cannot ask the job: {}", problem.substr(0, problem.rfind("; "))));
}

class Request {
 public:
  Request(const std::string& path, Evidence& evidence, const Report& job)
      : timeout_(job.ranks.front().snapshot->timeout) {
    for (const RankInfo& rank : job.ranks) {
      const Snapshot& snapshot = evidence.latest(*rank.snapshot);
      homes_.insert(snapshot.home);
      if (snapshot.gone || snapshot.exited) continue;
      awaited_.insert(snapshot.instance);
      anchors_.insert(snapshot.anchor()->id);
    }
    if (store::is_url(path)) {
      exchanges_.push_back(std::make_unique<StoreExchange>(address_of(path), timeout_, refuse_to_ask,
                                                           [](const Dump& /*copy*/) {}));
      return;
    }
    for (const std::string& folder : evidence.folders_of(job))
      exchanges_.push_back(std::make_unique<FolderExchange>(folder, refuse_to_ask));
  }

  std::unordered_set<uint64_t> ask(Clock::time_point began) && {
    // Any later request will do, since another user's takes the place of this one.
    for_each_answer([&](const Snapshot& snapshot) { earlier_.insert(snapshot.asked); });
    post();
    Progress progress("waiting for the ranks' dumps", awaited_.size());
    const Clock::time_point deadline = began + std::max(timeout_ / 5, kLeastPatience);
    std::unordered_set<uint64_t> answered;
    done_.clear();
    while (!awaited_.empty() && Clock::now() < deadline) {
      std::this_thread::sleep_for(kBetweenLooks);
      for_each_answer(
          [&](const Snapshot& snapshot) {
            const bool answers = !earlier_.contains(snapshot.asked);
            if (answers) answered.insert(snapshot.instance);
            if ((answers || snapshot.gone || snapshot.exited) && awaited_.erase(snapshot.instance) != 0)
              progress.advance();
          },
          deadline);
    }
    return answered;
  }

 private:
  void post() {
    const std::string id = full_id(random_id() | 1);
    for (const std::unique_ptr<Exchange>& exchange : exchanges_) {
      std::vector<Note> notes;
      notes.reserve(anchors_.size());
      for (const uint64_t anchor : anchors_) notes.push_back({note_name(anchor, kAskSuffix), id});
      exchange->put_notes(notes);
      // The job may be another user's.
      for (size_t i = 0; exchange->may_lag() && i < notes.size(); ++i)
        chmod((exchange->where() + "/" + notes[i].name).c_str(), 0644);
    }
  }

  // Reads the dumps that may still tell of a process that is awaited.
  void for_each_answer(const std::function<void(const Snapshot&)>& take,
                       Clock::time_point deadline = Clock::time_point::max()) {
    constexpr size_t kAtOnce = 256;
    for (const std::unique_ptr<Exchange>& exchange : exchanges_) {
      std::vector<std::string> names =
          exchange->list(std::vector(homes_.begin(), homes_.end()), {}).value_or(std::vector<std::string>());
      std::erase_if(names, [&](const std::string& name) {
        return !name.ends_with(kStacksSuffix) || done_.contains(name);
      });
      for (size_t first = 0; first < names.size() && Clock::now() < deadline; first += kAtOnce) {
        const auto some = std::span(names).subspan(first, std::min(kAtOnce, names.size() - first));
        exchange->get(some, Want::State, [&](size_t index, const Dump& dump) {
          std::ranges::for_each(dump.snapshots, take);
          if (std::ranges::none_of(dump.snapshots,
                                   [&](const Snapshot& one) { return awaited_.contains(one.instance); }))
            done_.insert(some[index]);
        });
      }
    }
  }

  Duration timeout_;
  std::set<uint64_t> homes_;
  std::set<uint64_t> anchors_;
  std::unordered_set<uint64_t> awaited_;
  std::vector<std::unique_ptr<Exchange>> exchanges_;
  std::unordered_set<uint64_t> earlier_{0};  // requests
  std::unordered_set<std::string> done_;     // dumps
};

}  // namespace

void ask_for_dumps(Selection& selection) {
  const Clock::time_point began = Clock::now();
  const std::string& path = selection.paths.front();
  std::error_code error;
  if (!store::is_url(path) && !std::filesystem::is_directory(path, error) && !error)
    throw Refusal(path +
                  ": a job is asked through its HANGTRACE_DIR or its HANGTRACE_STORE, and this is neither");
  Evidence evidence(selection.paths);
  const std::vector<Report> jobs = evidence.judge();
  const Report& job = selection.job ? jobs[choose_job(evidence, jobs, *selection.job)] : jobs.back();
  if (job.ended || !job.knows(&Knowledge::liveness) || !job.knows(&Knowledge::stacks)) {
    fmt::print(stderr, "hangtrace: no running job is there to ask, so this is what analyze says\n");
    return;
  }
  selection.job = full_id(job.job);
  selection.premise.answered = Request(path, evidence, job).ask(began);
  if (selection.premise.answered->empty()) {
    fmt::print(stderr,
               "hangtrace: no rank answered: the job has stopped, or meets elsewhere, such as in a "
               "HANGTRACE_STORE\n");
  }
}

}  // namespace hangtrace::inspector
