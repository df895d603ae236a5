#include "shim/watchdog/health.h"

#include "shim/stacks/memory.h"

namespace hangtrace {
namespace {

constexpr size_t kLongestError = 1024;
constexpr Duration kTooLongForAnAnswer = std::chrono::seconds(5);

}  // namespace

bool Health::start(const char* last_error, bool asks_hardware) {
  const std::lock_guard lock(mutex_);
  last_error_ = last_error;
  runs_ = asks_hardware && worker_.start("hangtrace-node", [this] {
    step();
    return std::chrono::hours(24);
  });
  return runs_ || !asks_hardware;
}

void Health::stop(Clock::time_point deadline) noexcept {
  worker_.stop(deadline);
  const std::lock_guard lock(mutex_);
  runs_ = is_asked_ = false;
}

void Health::ask() {
  const std::lock_guard lock(mutex_);
  is_asked_ = runs_;
  worker_.wake();
}

void Health::step() {
  const auto consult = [this](Part& part, auto examine) {
    std::unique_lock lock(mutex_);
    in_hand_ = &part;
    began_ = Clock::now();
    lock.unlock();
    std::vector<Symptom> symptoms = examine();
    lock.lock();
    part.symptoms = std::move(symptoms);
  };
  std::unique_lock lock(mutex_);
  const bool is_asked = is_asked_;
  lock.unlock();
  consult(ports_, [&] {
    Infiniband& ports = infiniband_ ? *infiniband_ : infiniband_.emplace();
    return is_asked ? ports.examine() : std::vector<Symptom>();
  });
  std::map<std::string, std::string> nics;
  consult(gpus_, [&] {
    if (!nvml_) {
      for (const Nvml::Gpu& gpu : nvml_.emplace().gpus())
        nics[gpu.uuid] = infiniband_->nearest_to(gpu.address);
    }
    return is_asked ? nvml_->examine() : std::vector<Symptom>();
  });
  lock.lock();
  nics_.merge(nics);
  in_hand_ = nullptr;
  is_asked_ = is_asked_ && !is_asked;
  answered_.notify_all();
}

void Health::add_to(Snapshot& snapshot, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  answered_.wait_until(lock, deadline, [this] { return !is_asked_; });
  for (Device& device : snapshot.devices) {
    if (nics_.contains(device.uuid)) device.nic = nics_[device.uuid];
  }
  std::vector<Symptom>& symptoms = snapshot.symptoms;
  for (const Part* part : {&ports_, &gpus_}) {
    std::ranges::copy(part->symptoms, std::back_inserter(symptoms));
    if (part == in_hand_ && Clock::now() - began_ >= std::min(kTooLongForAnAnswer, snapshot.timeout / 2))
      symptoms.push_back({std::string(part->name), "does not answer"});
  }
  std::string error = read_text(reinterpret_cast<uintptr_t>(last_error_), kLongestError);
  error.erase(error.find_last_not_of(" \n") + 1);
  if (!error.empty()) symptoms.push_back({"NCCL", "last warned: " + error});
}

}  // namespace hangtrace
