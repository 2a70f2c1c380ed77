// NVIDIA's management library, loaded at run time so that one binary serves hosts without it too.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "proto/report.pb.h"

namespace muster {

// While it is open it holds every GPU's device file, and no GPU can be reset. Any call may block
// for long on a GPU that has failed. It is thread-safe once open.
class Nvml {
 public:
  struct Gpu {
    void* handle = nullptr;
    std::string model;
    std::string uuid;
    // Domain, bus and device, as one number that sorts as CUDA_DEVICE_ORDER=PCI_BUS_ID does.
    unsigned long long pci_address = 0;
    bool in_mig_mode = false;
  };

  Nvml() = default;
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Call it once. With no library there are no GPUs, and that is no trouble.
  void Open();

  // The usable ones, in PCI order. A GPU's place here is its number to CUDA.
  const std::vector<Gpu>& gpus() const { return gpus_; }
  const std::string& driver_version() const { return driver_version_; }
  bool has_library() const { return library_ != nullptr; }
  // Whether the kernel has NVIDIA's driver, even one that does not work.
  bool has_driver() const { return has_driver_; }
  // It ends a sentence that starts with the host's name.
  const std::string& trouble() const { return trouble_; }

  // Those that compute on the GPU. The error is DATA_LOSS if the GPU is of no more use.
  absl::StatusOr<std::vector<pid_t>> Processes(size_t gpu) const;

  // It leaves the id empty. Nothing if the GPU does not say, as under MIG.
  std::optional<v1::GpuUsage> MeasureUsage(size_t gpu) const;

  // Runs `on_xid` for each error of these GPUs, until it is told to stop or none can be watched.
  void WatchXids(const std::vector<size_t>& gpus, const std::stop_token& stop,
                 const std::function<void(size_t gpu, uint32_t xid)>& on_xid) const;

 private:
  // Returns NVML's result. A function that this driver lacks is "not found".
  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const;
  void AddGpu(unsigned index);

  void* library_ = nullptr;
  bool started_ = false;
  bool has_driver_ = false;
  std::vector<Gpu> gpus_;
  std::string driver_version_;
  std::string trouble_;
};

}  // namespace muster
