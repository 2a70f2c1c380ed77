#include "agent/devices/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "common/base/text.h"

namespace muster {
namespace {

constexpr int kSuccess = 0;
constexpr int kNoPermission = 4;
constexpr int kBufferTooSmall = 7;
constexpr int kDriverNotLoaded = 9;
constexpr int kTimeout = 10;
constexpr int kFunctionNotFound = 13;
constexpr int kGpuLost = 15;
constexpr int kVersionMismatch = 18;

using Text = std::array<char, 96>;
constexpr unsigned kTextSize = sizeof(Text) - 1;

struct PciInfo {
  std::array<char, 16> legacy_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> id;
};

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct Memory {
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};

struct EventData {
  void* device;
  unsigned long long type;
  unsigned long long xid;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr unsigned long long kDoubleBitEccEvent = 2;
constexpr unsigned long long kXidEvent = 8;
constexpr uint32_t kDoubleBitEccXid = 48;
constexpr unsigned kEventWaitMs = 60'000;

std::string Describe(int result) {
  switch (result) {
    case kDriverNotLoaded:
      return "the NVIDIA driver is not loaded";
    case kGpuLost:
      return "it has fallen off the bus; restart the host";
    case kVersionMismatch:
      return "the NVIDIA driver and its library differ in version; restart the host";
    default:
      return absl::StrCat("NVML error ", result);
  }
}

}  // namespace

template <typename... Arguments>
int Nvml::Call(const char* function, Arguments... arguments) const {
  const auto found = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  return found == nullptr ? kFunctionNotFound : found(arguments...);
}

Nvml Nvml::Load() {
  Nvml nvml;
  nvml.library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (nvml.library_ == nullptr) return nvml;
  unsigned count = 0;
  int result = nvml.Call("nvmlInit_v2");
  if (result == kSuccess) result = nvml.Call("nvmlDeviceGetCount_v2", &count);
  if (result != kSuccess) {
    nvml.trouble_ = "cannot list the GPUs: " + Describe(result);
    return nvml;
  }
  Text version{};
  nvml.Call("nvmlSystemGetDriverVersion", version.data(), kTextSize);
  nvml.driver_version_ = Printable(version.data());
  for (unsigned index = 0; index < count; ++index) nvml.AddGpu(index);
  std::ranges::stable_sort(nvml.gpus_, {}, &Gpu::pci_address);
  return nvml;
}

bool Nvml::HasProcesses(size_t gpu) const {
  // With no room for records it gives only the count. Their layout differs between drivers.
  for (const char* function :
       {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2"}) {
    unsigned count = 0;
    const int result = Call(function, gpus_[gpu].handle, &count, static_cast<void*>(nullptr));
    if (result != kFunctionNotFound) return result == kBufferTooSmall;
  }
  return false;
}

std::optional<v1::GpuUse> Nvml::MeasureUse(size_t gpu) const {
  Utilization percent{};
  Memory memory{.version = sizeof(Memory) | (2U << 24)};
  if (Call("nvmlDeviceGetUtilizationRates", gpus_[gpu].handle, &percent) != kSuccess) return {};
  Call("nvmlDeviceGetMemoryInfo_v2", gpus_[gpu].handle, &memory);
  v1::GpuUse use;
  use.set_busy(static_cast<float>(percent.gpu) / 100);
  use.set_memory_bytes(memory.used);
  return use;
}

void Nvml::WatchXids(const std::vector<size_t>& gpus,
                     const std::function<void(size_t gpu, uint32_t xid)>& on_xid) const {
  void* events = nullptr;
  if (Call("nvmlEventSetCreate", &events) != kSuccess) return;
  bool any = false;
  for (const size_t gpu : gpus) {
    // One by one, since a GPU without ECC refuses a mask that includes it.
    for (const unsigned long long type : {kXidEvent, kDoubleBitEccEvent}) {
      any |= Call("nvmlDeviceRegisterEvents", gpus_[gpu].handle, type, events) == kSuccess;
    }
  }
  if (!any) return;
  while (true) {
    EventData event{};
    const int result = Call("nvmlEventSetWait_v2", events, &event, kEventWaitMs);
    const auto gpu = std::ranges::find(gpus_, event.device, &Gpu::handle);
    if (result == kSuccess && gpu != gpus_.end()) {
      on_xid(gpu - gpus_.begin(), event.type == kXidEvent ? event.xid : kDoubleBitEccXid);
    } else if (result != kTimeout) {
      absl::SleepFor(absl::Seconds(1));
    }
  }
}

void Nvml::AddGpu(unsigned index) {
  Gpu gpu;
  PciInfo pci{};
  int result = Call("nvmlDeviceGetHandleByIndex_v2", index, &gpu.handle);
  if (result == kSuccess) result = Call("nvmlDeviceGetPciInfo_v3", gpu.handle, &pci);
  // One that is kept from this process, as by a container, is hidden from CUDA too.
  if (result == kNoPermission) return;
  if (result != kSuccess) {
    trouble_ = absl::StrCat("cannot use nvidia-smi's GPU ", index, ": ", Describe(result));
    return;
  }
  Text model{};
  Text uuid{};
  Call("nvmlDeviceGetName", gpu.handle, model.data(), kTextSize);
  Call("nvmlDeviceGetUUID", gpu.handle, uuid.data(), kTextSize);
  gpu.model = Printable(model.data());
  gpu.uuid = uuid.data();
  gpu.pci_address = (((pci.domain * 256ULL) + pci.bus) * 256) + pci.device;
  gpus_.push_back(gpu);
}

}  // namespace muster
