#include "shim/hardware/infiniband.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <set>

#include "dump/base/files.h"

namespace hangtrace {
namespace {

constexpr std::string_view kActive = "ACTIVE";
constexpr std::string_view kLinkDowned = "counters/link_downed";
// Those of hw_counters are mlx5's, and are all that a RoCE port has.
constexpr std::string_view kErrorCounters[] = {kLinkDowned,
                                               "counters/link_error_recovery",
                                               "counters/symbol_error",
                                               "counters/port_rcv_errors",
                                               "counters/port_rcv_remote_physical_errors",
                                               "counters/local_link_integrity_errors",
                                               "counters/excessive_buffer_overrun_errors",
                                               "counters/port_xmit_discards",
                                               "hw_counters/local_ack_timeout_err",
                                               "hw_counters/req_transport_retries_exceeded"};

std::vector<std::string> entries_of(const std::string& path) {
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  std::vector<std::string> names;
  if (folder) names = list_folder(folder).value_or(names);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  return names;
}

std::string real_path(const std::string& path) {
  char real[PATH_MAX];
  return realpath(path.c_str(), real) != nullptr ? real : "";
}

}  // namespace

Infiniband::Infiniband(std::string sysfs) : sysfs_(std::move(sysfs)), at_first_(read_ports()) {}

Infiniband::Ports Infiniband::read_ports() const {
  Ports ports;
  for (const std::string& adapter : entries_of(sysfs_ + "/class/infiniband")) {
    const std::string folder = fmt::format("{}/class/infiniband/{}/ports", sysfs_, adapter);
    for (const std::string& number : entries_of(folder)) {
      const auto read = [&](std::string_view name) {
        return read_file(fmt::format("{}/{}/{}", folder, number, name), 64);
      };
      Port& port = ports[{adapter, number}];
      // "4: ACTIVE"
      const std::string state = read("state").value_or("");
      port.state = state.substr(state.find(' ') + 1);
      std::erase(port.state, '\n');
      for (const std::string_view counter : kErrorCounters) {
        if (const auto text = read(counter)) port.errors[counter] = std::strtoull(text->c_str(), nullptr, 10);
      }
    }
  }
  return ports;
}

std::vector<Symptom> Infiniband::examine() const {
  Ports now = read_ports();
  std::vector<Symptom> symptoms;
  for (const auto& [name, before] : at_first_) {
    if (before.state != kActive) continue;
    const Port& port = now[name];
    std::vector<std::string> changes;
    for (const auto& [counter, count] : port.errors) {
      const auto old = before.errors.find(counter);
      const uint64_t rise = old != before.errors.end() && count > old->second ? count - old->second : 0;
      if (rise != 0 && counter == kLinkDowned) {
        changes.insert(changes.begin(),
                       rise == 1 ? "went down once" : fmt::format("went down {} times", rise));
      } else if (rise != 0) {
        changes.push_back(fmt::format("counted {} {}", rise, counter.substr(counter.find('/') + 1)));
      }
    }
    std::string text = port.state == kActive ? "" : port.state.empty() ? "has vanished" : "is " + port.state;
    if (!changes.empty())
      text += fmt::format("{}{} since the job began", text.empty() ? "" : ", and ", fmt::join(changes, ", "));
    if (!text.empty()) symptoms.push_back({name.first + " port " + name.second, std::move(text)});
  }
  return symptoms;
}

std::string Infiniband::nearest_to(const std::string& address) const {
  const std::string device = real_path(sysfs_ + "/bus/pci/devices/" + address);
  const std::string top = real_path(sysfs_ + "/devices") + "/";
  std::map<ptrdiff_t, std::set<std::string>> by_depth;  // of the deepest bridge above both
  for (const auto& [name, port] : at_first_) {
    const std::string adapter = real_path(fmt::format("{}/class/infiniband/{}/device", sysfs_, name.first));
    const ptrdiff_t depth = std::count(device.begin(), std::ranges::mismatch(device, adapter).in1, '/');
    if (port.state == kActive && depth > std::ranges::count(top, '/')) by_depth[depth].insert(name.first);
  }
  return !by_depth.empty() && by_depth.rbegin()->second.size() == 1 ? *by_depth.rbegin()->second.begin() : "";
}

}  // namespace hangtrace
