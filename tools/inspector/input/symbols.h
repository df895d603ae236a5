// Finds the function, file and line of native frames, from the modules on this machine.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "dump/analysis/report.h"

struct Dwfl;
struct Dwfl_Module;

namespace hangtrace::inspector {

// A module is used only if its build id is the one in the dump, and elfutils loads. Otherwise its frames keep
// module and offset.
class Symbols {
 public:
  Symbols();

  // Resolves what the report prints, in its snapshots' detail; with `every_thread`, all stacks too.
  void resolve(const Report& report, bool every_thread);
  // These skip what Python frames already place, unless `every_thread` is set.
  void resolve_sites(const Snapshot& snapshot);
  void resolve_threads(const Snapshot& snapshot, bool every_thread);

 private:
  struct Closer {
    void operator()(Dwfl* library) const noexcept;
  };
  struct File {
    std::unique_ptr<Dwfl, Closer> library;
    Dwfl_Module* module = nullptr;
    std::map<uint64_t, std::vector<Frame>> known;
  };

  File& open(const Module& module);
  void resolve(const Detail& detail, Stack& stack);

  std::map<std::pair<std::string, std::string>, File> files_;
  std::set<const Stack*> resolved_;  // a second pass would repeat the inlined frames
};

}  // namespace hangtrace::inspector
