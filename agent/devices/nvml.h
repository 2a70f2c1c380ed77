// NVIDIA's management library, loaded at run time so that one binary serves hosts without it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proto/report.pb.h"

namespace muster {

// Thread-safe once loaded. The library is never unloaded.
class Nvml {
 public:
  struct Gpu {
    void* handle = nullptr;
    std::string model;
    std::string uuid;
    // Domain, bus and device, as one number that sorts as CUDA_DEVICE_ORDER=PCI_BUS_ID does.
    unsigned long long pci_address = 0;
  };

  // With no library there are no GPUs, and that is no trouble.
  static Nvml Load();

  // The usable ones, in PCI order. A GPU's place here is its number to CUDA.
  const std::vector<Gpu>& gpus() const { return gpus_; }
  const std::string& driver_version() const { return driver_version_; }
  const std::string& trouble() const { return trouble_; }

  // This may block for long on a GPU that has failed.
  bool HasProcesses(size_t gpu) const;

  // So may this. It leaves the id empty. Nothing if the GPU does not say, as under MIG.
  std::optional<v1::GpuUse> MeasureUse(size_t gpu) const;

  // Runs `on_xid` for each error of these GPUs, for ever. Returns if none can be watched.
  void WatchXids(const std::vector<size_t>& gpus,
                 const std::function<void(size_t gpu, uint32_t xid)>& on_xid) const;

 private:
  // Returns NVML's result. A function that this driver lacks is "not found".
  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const;
  void AddGpu(unsigned index);

  void* library_ = nullptr;
  std::vector<Gpu> gpus_;
  std::string driver_version_;
  std::string trouble_;
};

}  // namespace muster
