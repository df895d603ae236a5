#include "shim/hardware/infiniband.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "tests/unit/scratch.h"

namespace hangtrace {
namespace {

class Sysfs : public testing::Test {
 protected:
  void add_device(const std::filesystem::path& place) {
    std::filesystem::create_directories(top / "devices" / place);
    std::filesystem::create_directories(top / "bus/pci/devices");
    std::filesystem::create_symlink(top / "devices" / place, top / "bus/pci/devices" / place.filename());
  }

  void add_adapter(const std::string& name, const std::string& place,
                   const std::string& state = "4: ACTIVE") {
    add_device(place);
    std::filesystem::create_directories(top / "class/infiniband" / name / "ports/1/counters");
    std::filesystem::create_symlink(top / "devices" / place, top / "class/infiniband" / name / "device");
    set(name, "state", state);
    for (const char* counter : {"link_downed", "symbol_error", "port_xmit_data"})
      set(name, std::string("counters/") + counter, "3");
  }

  void set(const std::string& name, const std::string& file, const std::string& value) {
    std::ofstream(top / "class/infiniband" / name / "ports/1" / file) << value << "\n";
  }

  Scratch scratch;
  std::filesystem::path top = scratch.path();
};

TEST_F(Sysfs, OnlyWhatHasGoneWrongSinceTheStartIsASymptom) {
  for (const char* number : {"0", "1", "2", "3"})
    add_adapter(std::string("mlx5_") + number, std::string("pci0/") + number);
  add_adapter("unplugged", "pci0/4", "1: DOWN");
  const Infiniband ports(top);
  set("mlx5_0", "counters/port_xmit_data", "900");
  set("mlx5_0", "counters/symbol_error", "0");
  EXPECT_THAT(ports.examine(), testing::IsEmpty());

  set("mlx5_1", "state", "1: DOWN");
  set("mlx5_1", "counters/link_downed", "4");
  set("mlx5_2", "counters/symbol_error", "10");
  std::filesystem::remove_all(top / "class/infiniband/mlx5_3");
  EXPECT_THAT(
      ports.examine(),
      testing::ElementsAre(Symptom{"mlx5_1 port 1", "is DOWN, and went down once since the job began"},
                           Symptom{"mlx5_2 port 1", "counted 7 symbol_error since the job began"},
                           Symptom{"mlx5_3 port 1", "has vanished"}));
}

TEST_F(Sysfs, AnAdapterIsAGpusOnlyIfItIsNearerThanAnyOther) {
  add_adapter("mlx5_0", "pci0/switch1/a");
  add_adapter("unplugged", "pci0/switch1/b", "1: DOWN");
  add_adapter("mlx5_1", "pci0/switch10/c");
  for (const char* gpu : {"pci0/switch1/near", "pci0/switch2/between", "pci1/far"}) add_device(gpu);
  const Infiniband ports(top);
  EXPECT_EQ(ports.nearest_to("near"), "mlx5_0");
  for (const char* gpu : {"between", "far", "absent"}) EXPECT_EQ(ports.nearest_to(gpu), "") << gpu;
}

}  // namespace
}  // namespace hangtrace
