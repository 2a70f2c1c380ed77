#include "agent/devices/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <ranges>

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
constexpr int kResetRequired = 16;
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

struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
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
// This bounds how long closing the library has to wait.
constexpr unsigned kEventWaitMs = 1000;
constexpr unsigned kMigEnabled = 1;

std::string Describe(int result) {
  switch (result) {
    case kDriverNotLoaded:
      return "the NVIDIA driver is not loaded; if the host has no GPU, give its agent --devices "
             "none";
    case kGpuLost:
      return "it has fallen off the bus; restart the host";
    case kResetRequired:
      return "it needs a reset";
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

// The library is unloaded too, so that the next Open finds the one of a driver installed meanwhile.
Nvml::~Nvml() {
  if (started_) Call("nvmlShutdown");
  if (library_ != nullptr) dlclose(library_);
}

void Nvml::Open() {
  library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library_ == nullptr) return;
  unsigned count = 0;
  int result = Call("nvmlInit_v2");
  started_ = result == kSuccess;
  has_driver_ = started_ || result == kVersionMismatch;
  if (started_) result = Call("nvmlDeviceGetCount_v2", &count);
  if (result != kSuccess) {
    trouble_ = "cannot list the GPUs: " + Describe(result);
    return;
  }
  Text version{};
  Call("nvmlSystemGetDriverVersion", version.data(), kTextSize);
  driver_version_ = Printable(version.data());
  for (unsigned index = 0; index < count; ++index) AddGpu(index);
  std::ranges::stable_sort(gpus_, {}, &Gpu::pci_address);
}

absl::StatusOr<std::vector<pid_t>> Nvml::Processes(size_t gpu) const {
  std::vector<ProcessInfo> records;
  unsigned count = 0;
  int result = kBufferTooSmall;
  for (int tries = 0; tries < 2 && result == kBufferTooSmall; ++tries) {
    // More may start meanwhile. Twice the room guards against a driver whose records are larger.
    count += 64;
    records.assign(size_t{2} * count, {});
    for (const char* function :
         {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2"}) {
      result = Call(function, gpus_[gpu].handle, &count, records.data());
      if (result != kFunctionNotFound) break;
    }
  }
  if (result == kGpuLost || result == kResetRequired) return absl::DataLossError(Describe(result));
  if (result != kSuccess) return absl::UnavailableError(Describe(result));
  std::vector<pid_t> pids;
  for (const ProcessInfo& record : records | std::views::take(count)) {
    pids.push_back(static_cast<pid_t>(record.pid));
  }
  return pids;
}

std::optional<v1::GpuUsage> Nvml::MeasureUsage(size_t gpu) const {
  Utilization percent{};
  Memory memory{.version = sizeof(Memory) | (2U << 24)};
  if (Call("nvmlDeviceGetUtilizationRates", gpus_[gpu].handle, &percent) != kSuccess) return {};
  Call("nvmlDeviceGetMemoryInfo_v2", gpus_[gpu].handle, &memory);
  v1::GpuUsage usage;
  usage.set_busy(static_cast<float>(percent.gpu) / 100);
  usage.set_memory_bytes(memory.used);
  return usage;
}

void Nvml::WatchXids(const std::vector<size_t>& gpus, const std::stop_token& stop,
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
  while (any && !stop.stop_requested()) {
    EventData event{};
    const int result = Call("nvmlEventSetWait_v2", events, &event, kEventWaitMs);
    const auto gpu = std::ranges::find(gpus_, event.device, &Gpu::handle);
    if (result == kSuccess && gpu != gpus_.end()) {
      on_xid(gpu - gpus_.begin(), event.type == kXidEvent ? event.xid : kDoubleBitEccXid);
    } else if (result != kTimeout) {
      absl::SleepFor(absl::Seconds(1));
    }
  }
  Call("nvmlEventSetFree", events);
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
  unsigned mode = 0;
  unsigned pending_mode = 0;
  gpu.in_mig_mode = Call("nvmlDeviceGetMigMode", gpu.handle, &mode, &pending_mode) == kSuccess &&
                    mode == kMigEnabled;
  gpus_.push_back(gpu);
}

}  // namespace muster
