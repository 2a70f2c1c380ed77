#include "agent/devices/discovery.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/plan_variables.h"
#include "common/os/files.h"

namespace muster {
namespace {

// In the order in which the vendor's runtime numbers them, from 0.
struct Found {
  std::string model;
  std::string uuid;
  bool in_mig_mode = false;
};

// The numbers after `prefix` in a folder's names, rising.
absl::StatusOr<std::vector<int>> NumberedEntries(const std::string& folder,
                                                 absl::string_view prefix) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolderIfThere(folder));
  std::vector<int> numbers;
  for (const std::string& name : names) {
    absl::string_view rest = name;
    if (int number = 0; absl::ConsumePrefix(&rest, prefix) && absl::SimpleAtoi(rest, &number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

absl::StatusOr<std::vector<Found>> FindAmd(const std::string& root) {
  std::vector<Found> found;
  if (!PathExists(root + "/dev/kfd")) return found;
  const std::string nodes = root + "/sys/class/kfd/kfd/topology/nodes/";
  ASSIGN_OR_RETURN(const std::vector<int> numbers, NumberedEntries(nodes, ""));
  for (const int node : numbers) {
    const absl::StatusOr<std::string> text = ReadFile(absl::StrCat(nodes, node, "/properties"));
    // The kernel refuses to describe a GPU that is kept from this process, as by a container.
    if (absl::IsPermissionDenied(text.status())) continue;
    RETURN_IF_ERROR(text.status());
    const std::vector<std::string> words = SplitList(*text);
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
    const uint64_t unique_id = ParseNumber(properties["unique_id"], 0, UINT64_MAX).value_or(0);
    found.push_back({.model = Printable(model.empty() ? "AMD device " + properties["device_id"]
                                                      : std::string(model)),
                     .uuid = absl::StrCat("GPU-", absl::Hex(unique_id, absl::kZeroPad16))});
  }
  return found;
}

bool IsVisible(const std::vector<std::string>& mask, const std::string& id, const Found& device) {
  return std::ranges::any_of(mask, [&](const std::string& entry) {
    return entry == id || (entry.starts_with("GPU-") && device.uuid.starts_with(entry));
  });
}

absl::StatusOr<bool> HasNvidiaCard(const std::string& root) {
  const std::string bus = root + "/sys/bus/pci/devices/";
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, ListFolderIfThere(bus));
  return std::ranges::any_of(addresses, [&](const std::string& address) {
    // The class is that of display controllers, which includes those without a display.
    return ReadFile(bus + address + "/vendor").value_or("").starts_with("0x10de") &&
           ReadFile(bus + address + "/class").value_or("").starts_with("0x03");
  });
}

// Those of the first vendor that has any. It puts that vendor into `info`.
absl::StatusOr<std::vector<Found>> FindAny(const Nvml& nvml, const std::string& root,
                                           v1::HostInfo& info) {
  std::vector<Found> found;
  for (const Nvml::Gpu& gpu : nvml.gpus()) {
    found.push_back({.model = gpu.model, .uuid = gpu.uuid, .in_mig_mode = gpu.in_mig_mode});
  }
  if (!found.empty()) return found;
  // When NVIDIA's driver fails, a processor's own graphics must not pass for the host's GPU.
  if (!nvml.trouble().empty()) {
    ASSIGN_OR_RETURN(const bool has_card, HasNvidiaCard(root));
    if (has_card || nvml.has_driver()) return found;
  }
  ASSIGN_OR_RETURN(found, FindAmd(root));
  if (!found.empty()) {
    info.set_vendor(v1::AMD);
    return found;
  }
  ASSIGN_OR_RETURN(const std::vector<int> npus, NumberedEntries(root + "/dev", "davinci"));
  if (!npus.empty()) info.set_vendor(v1::ASCEND);
  return std::vector<Found>(npus.size(), {.model = "Ascend NPU"});
}

}  // namespace

v1::HostInfo DiscoverDevices(const Nvml& nvml, const std::string& root, const Environment& env) {
  v1::HostInfo info;
  const absl::StatusOr<std::vector<Found>> found = FindAny(nvml, root, info);
  if (!found.ok()) {
    info.set_device_trouble(Printable(found.status().message()));
    return info;
  }
  if (info.vendor() == v1::NVIDIA) {
    info.set_driver_version(nvml.driver_version());
    info.set_device_trouble(nvml.trouble());
  }
  const auto mask = env.find(VisibleDevicesVariable(info.vendor()));
  if (mask != env.end() && absl::StrContains(mask->second, "MIG-")) {
    info.set_device_trouble(
        "was given MIG instances in its agent's CUDA_VISIBLE_DEVICES, and Muster hands out only "
        "whole GPUs; give it whole ones");
  }
  std::vector<std::string> in_mig_mode;
  for (size_t i = 0; i < found->size(); ++i) {
    const std::string id = absl::StrCat(i);
    const Found& gpu = found->at(i);
    if (mask != env.end() && !IsVisible(SplitList(mask->second), id, gpu)) continue;
    v1::Device& device = *info.add_devices();
    device.set_id(id);
    device.set_model(gpu.model);
    if (gpu.in_mig_mode) in_mig_mode.push_back(id);
  }
  if (!in_mig_mode.empty()) {
    info.add_device_warnings(absl::StrCat(
        "MIG is on for ", in_mig_mode.size() == 1 ? "GPU " : "GPUs ",
        absl::StrJoin(in_mig_mode, ","),
        ", so a rank there gets only one instance and NCCL cannot join it to others; turn it off "
        "with 'nvidia-smi -mig 0'"));
  }
  return info;
}

}  // namespace muster
