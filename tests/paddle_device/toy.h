// A device for Paddle whose streams are threads, and whose collectives pass files through JOB_DIR.
// TOY_QUIRK gives it one peculiarity.
#pragma once

#include <paddle/phi/backends/device_ext.h>

#include <functional>
#include <string_view>

namespace toy {

bool has_quirk(std::string_view name);
void enqueue(C_Stream stream, std::function<void()> work);
void wait_until(const std::function<bool()>& holds);
void add_collectives(C_DeviceInterface& table);

}  // namespace toy
