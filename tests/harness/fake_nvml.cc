// A stand-in for libnvidia-ml.so.1, which is the one thing that the tests fake.
//
// $FAKE_NVML names a file, read at each call, with a line for each GPU: "BUS STATE MODEL". STATE is
// idle, busy, hidden, lost, mig or hung. A first line of "mismatch" or "unloaded" makes the library
// fail to start. Each line "BUS TYPE XID" that is added to $FAKE_NVML.events becomes an event, and
// each line "BUS PID" in $FAKE_NVML.processes is a process on that GPU. From its start until its
// shutdown the library holds $FAKE_NVML.device open, as the real one does the GPUs' device files.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

// libstdc++ has this function for leak checkers, and declares it in no header.
void FreeExceptionPool() asm("_ZN9__gnu_cxx9__freeresEv");

namespace {

// This library has its own copy of libstdc++, whose pool would leak each time it is unloaded.
[[gnu::destructor]] void OnUnload() { FreeExceptionPool(); }

struct Gpu {
  unsigned bus = 0;
  std::string state;
  std::string model;
};

struct EventSet {
  std::map<uintptr_t, uint64_t> types_by_handle;
  size_t taken = 0;
};

struct Session {
  std::ofstream device;
  // Events from before the start are not delivered.
  size_t earlier_events = 0;
};

struct Process {
  unsigned pid;
  uint64_t memory;
  uint64_t instances;
};

Session& TheSession() {
  static Session session;
  return session;
}

std::string PathOf(const std::string& suffix) {
  const char* path = std::getenv("FAKE_NVML");
  return path == nullptr ? "" : path + suffix;
}

std::ifstream OpenFile(const std::string& suffix = "") { return std::ifstream(PathOf(suffix)); }

std::vector<Gpu> ReadGpus() {
  std::ifstream file = OpenFile();
  std::vector<Gpu> gpus;
  for (Gpu gpu; std::getline(file >> gpu.bus >> gpu.state >> std::ws, gpu.model);) {
    gpus.push_back(gpu);
  }
  return gpus;
}

// A handle is the index plus one.
Gpu GpuOf(uintptr_t handle) {
  const std::vector<Gpu> gpus = ReadGpus();
  return handle <= gpus.size() ? gpus[handle - 1] : Gpu{.state = "lost"};
}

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
  if (first == "mismatch") return 18;
  if (first == "unloaded") return 9;
  TheSession() = {};
  std::ifstream events = OpenFile(".events");
  for (std::string line; std::getline(events, line);) ++TheSession().earlier_events;
  // Last, since a test adds an event as soon as it sees this.
  TheSession().device.open(PathOf(".device"));
  return 0;
}

int nvmlShutdown() {
  TheSession().device.close();
  return 0;
}

int nvmlDeviceGetMigMode(uintptr_t handle, unsigned* mode, unsigned* pending) {
  *mode = *pending = GpuOf(handle).state == "mig" ? 1 : 0;
  return 0;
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
  while (GpuOf(*handle).state == "hung") std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const std::string state = GpuOf(*handle).state;
  if (state == "lost") return 15;
  return state == "hidden" ? 4 : 0;
}

int nvmlDeviceGetName(uintptr_t handle, char* buffer, unsigned size) {
  return Copy(GpuOf(handle).model, buffer, size);
}

int nvmlDeviceGetUUID(uintptr_t handle, char* buffer, unsigned size) {
  // std::to_string has a unique symbol, which would keep the library from being unloaded.
  std::array<char, 32> uuid{};
  std::ignore = std::snprintf(uuid.data(), uuid.size(), "GPU-bus%u", GpuOf(handle).bus);
  return Copy(uuid.data(), buffer, size);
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
  *events = new EventSet{.taken = TheSession().earlier_events};
  return 0;
}

int nvmlEventSetFree(EventSet* events) {
  delete events;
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

// A GPU that is busy has a process that does not exist here, as one in another container would not.
int nvmlDeviceGetComputeRunningProcesses_v3(uintptr_t handle, unsigned* count, Process* records) {
  const Gpu gpu = GpuOf(handle);
  if (gpu.state == "lost") return 15;
  std::vector<Process> processes(gpu.state == "busy" ? 1 : 0, {.pid = 1U << 30});
  std::ifstream file = OpenFile(".processes");
  for (unsigned bus = 0, pid = 0; file >> bus >> pid;) {
    if (bus == gpu.bus) processes.push_back({.pid = pid});
  }
  if (std::exchange(*count, processes.size()) < processes.size()) return 7;
  std::ranges::copy(processes, records);
  return 0;
}
}
// NOLINTEND(misc-use-internal-linkage)
