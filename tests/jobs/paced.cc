// A job whose ranks repeat the steps in JOB_STEPS, JOB_ROUNDS times or for ever, and then wait at "end".
// JOB_GROUPS, such as "01 12", makes a communicator of each word's ranks.
#include <chrono>
#include <functional>
#include <sstream>
#include <thread>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

std::map<std::string, Rank> split_groups(const Rank& world) {
  std::map<std::string, Rank> groups{{"", world}};
  std::istringstream names(option("GROUPS"));
  for (std::string name; names >> name;) {
    const bool member = name.find(std::to_string(world.rank)) != std::string::npos;
    Rank& group = groups[name] = world;
    check(ncclCommSplit(world.comm, member ? 0 : NCCL_SPLIT_NOCOLOR, world.rank, &group.comm, nullptr));
  }
  return groups;
}

// A step is a word, or "word:argument".
void paced(const Rank& self) {
  const std::map<std::string, Rank> groups = split_groups(self);
  const std::map<std::string, std::function<void(Text)>> steps{
      {"sleep", [](Text time) { std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(time))); }},
      {"compute", [&](Text time) { keep_busy(self.stream, std::chrono::milliseconds(std::stoi(time))); }},
      {"wait", wait_at},
      {"sync", [&](Text) { self.synchronize(); }},
      {"sum", [&](Text group) { groups.at(group).all_reduce(); }},
      {"gather",
       [&](Text) {
         check(ncclAllGather(self.input, self.output, kCount, ncclFloat32, self.comm, self.stream));
       }},
      {"send",
       [&](Text peer) {
         check(ncclSend(self.input, 1, ncclFloat32, std::stoi(peer), self.comm, self.stream));
       }},
      {"recv",
       [&](Text peer) {
         check(ncclRecv(self.output, 1, ncclFloat32, std::stoi(peer), self.comm, self.stream));
       }},
  };
  self.warm_up();
  for (int round = 0; option("ROUNDS").empty() || round < std::stoi(option("ROUNDS")); ++round) {
    std::istringstream script(option("STEPS"));
    for (std::string step; script >> step;) {
      const size_t colon = step.find(':');
      steps.at(step.substr(0, colon))(colon == std::string::npos ? "" : step.substr(colon + 1));
    }
  }
  self.synchronize();
  wait_at("end");
}

}  // namespace

Jobs paced_jobs() { return {{"paced", paced}}; }

}  // namespace hangtrace::jobs
