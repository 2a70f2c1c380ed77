#include "agent/devices/discovery.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "common/base/text.h"
#include "common/job/plan_variables.h"
#include "common/os/files.h"

namespace muster {
namespace {

// In the order in which the vendor's runtime numbers them, from 0.
struct Found {
  std::string model;
  std::string uuid;
};

// The numbers after `prefix` in a folder's names, rising.
std::vector<int> NumberedEntries(const std::string& folder, absl::string_view prefix) {
  std::vector<int> numbers;
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    absl::string_view rest = name;
    if (int number = 0; absl::ConsumePrefix(&rest, prefix) && absl::SimpleAtoi(rest, &number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<Found> FindAmd(const std::string& root) {
  std::vector<Found> found;
  if (!PathExists(root + "/dev/kfd")) return found;
  const std::string nodes = root + "/sys/class/kfd/kfd/topology/nodes/";
  for (const int node : NumberedEntries(nodes, "")) {
    const auto words = SplitList(ReadFile(absl::StrCat(nodes, node, "/properties")).value_or(""));
    std::map<std::string, std::string> properties;
    for (size_t i = 0; i + 1 < words.size(); i += 2) properties[words[i]] = words[i + 1];
    // CPUs are nodes too, and a container may be given only some of the GPUs' device files.
    const std::string minor = properties["drm_render_minor"];
    if (properties["simd_count"] == "0" ||
        !PathExists(absl::StrCat(root, "/dev/dri/renderD", minor))) {
      continue;
    }
    const std::string product =
        ReadFile(absl::StrCat(root, "/sys/class/drm/renderD", minor, "/device/product_name"))
            .value_or("");
    const absl::string_view model = absl::StripAsciiWhitespace(product);
    found.push_back({.model = Printable(model.empty() ? "AMD device " + properties["device_id"]
                                                      : std::string(model))});
  }
  return found;
}

bool IsVisible(const std::vector<std::string>& mask, const std::string& id, const Found& device) {
  return std::ranges::any_of(mask, [&](const std::string& entry) {
    return entry == id || (entry.starts_with("GPU-") && device.uuid.starts_with(entry));
  });
}

}  // namespace

v1::HostInfo DiscoverDevices(const Nvml& nvml, const std::string& root, const Environment& env) {
  v1::HostInfo info;
  std::vector<Found> found;
  for (const Nvml::Gpu& gpu : nvml.gpus()) found.push_back({.model = gpu.model, .uuid = gpu.uuid});
  if (found.empty()) {
    found = FindAmd(root);
    if (!found.empty()) info.set_vendor(v1::AMD);
  }
  if (found.empty()) {
    found.assign(NumberedEntries(root + "/dev", "davinci").size(), {.model = "Ascend NPU"});
    if (!found.empty()) info.set_vendor(v1::ASCEND);
  }
  if (info.vendor() == v1::NVIDIA) {
    info.set_driver_version(nvml.driver_version());
    info.set_device_trouble(nvml.trouble());
  }
  const auto mask = env.find(VisibleDevicesVariable(info.vendor()));
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string id = absl::StrCat(i);
    if (mask != env.end() && !IsVisible(SplitList(mask->second), id, found[i])) continue;
    v1::Device& device = *info.add_devices();
    device.set_id(id);
    device.set_model(found[i].model);
  }
  return info;
}

}  // namespace muster
