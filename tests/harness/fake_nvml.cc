// A stand-in for libnvidia-ml.so.1, which is the one thing that the tests fake.
//
// $FAKE_NVML names a file, read at each call, with a line for each GPU: "BUS STATE MODEL". STATE is
// idle, busy, hidden or lost. A first line of "mismatch" makes the library fail to start.
// Each line "BUS TYPE XID" that is added to $FAKE_NVML.events becomes an event.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Gpu {
  unsigned bus = 0;
  std::string state;
  std::string model;
};

struct EventSet {
  std::map<uintptr_t, uint64_t> types_by_handle;
  size_t taken = 0;
};

std::ifstream OpenFile(const std::string& suffix = "") {
  const char* path = std::getenv("FAKE_NVML");
  return std::ifstream(path == nullptr ? "" : path + suffix);
}

std::vector<Gpu> ReadGpus() {
  std::ifstream file = OpenFile();
  std::vector<Gpu> gpus;
  for (Gpu gpu; std::getline(file >> gpu.bus >> gpu.state >> std::ws, gpu.model);) {
    gpus.push_back(gpu);
  }
  return gpus;
}

// A handle is the index plus one.
Gpu GpuOf(uintptr_t handle) { return ReadGpus().at(handle - 1); }

int Copy(const std::string& text, char* buffer, unsigned size) {
  buffer[text.copy(buffer, size - 1)] = '\0';
  return 0;
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage): these are found with dlsym.
extern "C" {

int nvmlInit_v2() {
  std::string first;
  OpenFile() >> first;
  return first == "mismatch" ? 18 : 0;
}

int nvmlSystemGetDriverVersion(char* buffer, unsigned size) {
  return Copy("570.86.15", buffer, size);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = ReadGpus().size();
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* handle) {
  *handle = index + 1;
  const std::string state = GpuOf(*handle).state;
  if (state == "lost") return 15;
  return state == "hidden" ? 4 : 0;
}

int nvmlDeviceGetName(uintptr_t handle, char* buffer, unsigned size) {
  return Copy(GpuOf(handle).model, buffer, size);
}

int nvmlDeviceGetUUID(uintptr_t handle, char* buffer, unsigned size) {
  return Copy("GPU-bus" + std::to_string(GpuOf(handle).bus), buffer, size);
}

// The bus comes after a 16-byte id and the domain.
int nvmlDeviceGetPciInfo_v3(uintptr_t handle, unsigned* info) {
  info[5] = GpuOf(handle).bus;
  return 0;
}

// One that is busy is so nine tenths of the time, and has a GiB in use for each of its bus's
// number.
int nvmlDeviceGetUtilizationRates(uintptr_t handle, unsigned* percent) {
  *percent = GpuOf(handle).state == "busy" ? 90 : 10;
  return 0;
}

int nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, uint64_t* memory) {
  memory[4] = uint64_t{GpuOf(handle).bus} << 30;
  return 0;
}

int nvmlEventSetCreate(EventSet** events) {
  *events = new EventSet();
  return 0;
}

int nvmlDeviceRegisterEvents(uintptr_t handle, uint64_t types, EventSet* events) {
  events->types_by_handle[handle] |= types;
  return 0;
}

// An event is a handle, a type and an Xid.
int nvmlEventSetWait_v2(EventSet* events, uint64_t* event, unsigned /*milliseconds*/) {
  std::ifstream file = OpenFile(".events");
  unsigned bus = 0;
  for (size_t i = 0; i <= events->taken; ++i) file >> bus >> event[1] >> event[2];
  if (file) {
    ++events->taken;
    for (const auto& [handle, types] : events->types_by_handle) {
      event[0] = handle;
      if (GpuOf(handle).bus == bus && (types & event[1]) != 0) return 0;
    }
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return 10;
}

int nvmlDeviceGetComputeRunningProcesses_v3(uintptr_t handle, unsigned* count, void* /*records*/) {
  const unsigned room = *count;
  *count = GpuOf(handle).state == "busy" ? 1 : 0;
  return *count > room ? 7 : 0;
}
}
// NOLINTEND(misc-use-internal-linkage)
