#include "controller/blame/signatures.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace muster {
namespace {

using Cause = v1::Cause;
using enum Role;

constexpr char kGpuMemory[] = "ran out of GPU memory";
constexpr char kShrinkBatch[] = "Shrink the batch, or look for other processes on that GPU.";
constexpr char kSharedMemory[] = "ran out of shared memory";
constexpr char kEnlargeShm[] = "Enlarge /dev/shm, or use fewer data-loader workers.";
constexpr char kEccError[] = "hit an uncorrectable error in GPU memory";
constexpr char kBrokenGpu[] = "Have the GPU reset or replaced; the job can run on other hosts.";
constexpr char kNcclCuda[] = "hit a CUDA error inside NCCL";
constexpr char kCompareVersions[] =
    "Run it with NCCL_DEBUG=WARN, and compare the hosts' drivers and libraries with ctl check.";
constexpr char kPinMemory[] = "could not lock memory for InfiniBand";
constexpr char kRaiseMemlock[] = "Raise the memlock limit; ctl check shows what workers get.";
constexpr char kLostPeer[] = "lost its connection to a peer";
constexpr char kCheckNetwork[] = "Check the network between the hosts with ctl check FILE.";
constexpr char kTimedOut[] = "timed out waiting for its peers";
constexpr char kSetHangTimeout[] =
    "Set hang_timeout below the collective's own, and Muster shows where each rank is stuck.";

// The order matters. A watchdog's line can wrap a CUDA error, and an error of shared memory holds
// the words for a full disk.
constexpr auto kSignatures = std::to_array<Signature>({
    {"uncorrectable ecc error encountered", kCause, Cause::HARDWARE, kEccError, kBrokenGpu},
    {"cudaerroreccuncorrectable", kCause, Cause::HARDWARE, kEccError, kBrokenGpu},
    {"cuda_error_ecc_uncorrectable", kCause, Cause::HARDWARE, kEccError, kBrokenGpu},
    {"uncorrectable nvlink error detected", kCause, Cause::HARDWARE,
     "hit an uncorrectable NVLink error", kBrokenGpu},
    {"cuda out of memory", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"cuda error: out of memory", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"cuda failure*'out of memory'", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"hip out of memory", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"npu out of memory", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"out of memory error on gpu", kCause, Cause::OUT_OF_MEMORY, kGpuMemory, kShrinkBatch},
    {"defaultcpuallocator: can't allocate memory", kCause, Cause::OUT_OF_MEMORY,
     "ran out of host memory", kHostMemoryAdvice},
    {"killed by signal: killed", kCause, Cause::OUT_OF_MEMORY,
     "lost a data-loader worker to SIGKILL", kHostMemoryAdvice,
     "The kernel does that when memory runs out, but it showed no sign of it."},
    {"device-side assert", kCause, Cause::GPU_ERROR, "failed an assertion on the GPU",
     "Check indices and labels; CUDA_LAUNCH_BLOCKING=1 shows the true line."},
    {"illegal memory access", kCause, Cause::GPU_ERROR, "made an illegal memory access on the GPU",
     "CUDA_LAUNCH_BLOCKING=1 shows the true line. Suspect the GPU only if it is always this one."},
    {"cuda error(719)", kCause, Cause::GPU_ERROR, "had a GPU kernel fail",
     "Try another host; if it fails there too, it is the code."},
    {"unspecified launch failure", kCause, Cause::GPU_ERROR, "had a GPU kernel fail",
     "Try another host; if it fails there too, it is the code."},
    {"duplicate gpu detected", kCause, Cause::ENVIRONMENT,
     "shared a GPU with another rank, which NCCL refuses",
     "Run one rank a GPU, and have each choose its device by LOCAL_RANK."},
    {"killed by signal: bus error", kCause, Cause::ENVIRONMENT, kSharedMemory, kEnlargeShm},
    {"shared memory segment", kCause, Cause::ENVIRONMENT, kSharedMemory, kEnlargeShm},
    {"unable to*</torch_*no space left", kCause, Cause::ENVIRONMENT, kSharedMemory, kEnlargeShm},
    {"unable to allocate shared memory", kCause, Cause::ENVIRONMENT, kSharedMemory, kEnlargeShm},
    {"ibv_reg_mr*failed", kCause, Cause::ENVIRONMENT, kPinMemory, kRaiseMemlock},
    {"ibv_create_cq*failed", kCause, Cause::ENVIRONMENT, kPinMemory, kRaiseMemlock},
    {"no space left on device", kCause, Cause::ENVIRONMENT, "ran out of disk space",
     "Free some, and distrust the last checkpoint."},
    {"disk quota exceeded", kCause, Cause::ENVIRONMENT, "ran out of disk quota",
     "Free some, and distrust the last checkpoint."},
    {"pytorchstreamwriter failed", kCause, Cause::ENVIRONMENT, "could not write a checkpoint",
     "Check the quota and the shared storage, and distrust the last checkpoint."},
    {"pytorchstreamreader failed", kCause, Cause::EXCEPTION, "could not read a checkpoint",
     "It may have been cut short. Go back to an earlier one; save under another name, then "
     "rename."},
    {"address already in use", kCause, Cause::ENVIRONMENT, "found the port taken",
     "Leave master_port out, and Muster picks a free one."},
    {"no module named", kCause, Cause::ENVIRONMENT, "lacked a Python module",
     "Install it; ctl check FILE compares the hosts' Pythons."},
    {"can't open file*no such file", kCause, Cause::ENVIRONMENT, "could not find its script",
     "Paths in the command start at workdir, which is the job file's folder unless you set it."},
    {"ninja is required", kCause, Cause::ENVIRONMENT, "lacked ninja",
     "Put ninja on every host's PATH; 'precheck: [ninja --version]' checks that."},
    {"too many open files", kCause, Cause::ENVIRONMENT, "ran out of file descriptors",
     "Raise the limit with 'ulimit -n' in setup, or close more files."},
    {"unhandled cuda error", kCause, Cause::ENVIRONMENT, kNcclCuda, kCompareVersions},
    {"nccl error(1)", kCause, Cause::ENVIRONMENT, kNcclCuda, kCompareVersions},

    {"collective operation timeout", kSymptom, Cause::HANG, kTimedOut, kSetHangTimeout},
    {"timed out waiting*ms for*operation", kSymptom, Cause::HANG, kTimedOut, kSetHangTimeout},
    {"application timeout caused pair closure", kSymptom, Cause::HANG, kTimedOut, kSetHangTimeout},
    {"waiting for clients*clients joined", kSymptom, Cause::HANG, kTimedOut, kCheckNetwork},
    {"observed flight recorder dump signal", kSymptom, Cause::HANG, kTimedOut, kSetHangTimeout},
    {"received a dump signal", kSymptom, Cause::HANG, kTimedOut, kSetHangTimeout},
    {"client socket has timed out", kSymptom, Cause::NETWORK, "could not reach rank 0",
     "Check rank 0's output, the master address and the firewall."},
    {"ncclremoteerror", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"remote process exited", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},

    {"connectfullmesh failed", kEither, Cause::NETWORK, "could not connect to its peers",
     "If the message shows a loopback address, set GLOO_SOCKET_IFNAME."},
    {"ncclsystemerror", kEither, Cause::NETWORK, "had a system call fail inside NCCL",
     "Run it with NCCL_DEBUG=WARN, and read the warning before the error."},
    {"unhandled system error", kEither, Cause::NETWORK, "had a system call fail inside NCCL",
     "Run it with NCCL_DEBUG=WARN, and read the warning before the error."},
    {"op.preamble.length <= op.nbytes", kEither, Cause::EXCEPTION,
     "was sent another collective than the one it was in",
     "Look for a branch that only some ranks take; TORCH_DISTRIBUTED_DEBUG=DETAIL names it."},

    {"closed by peer", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"reset by peer", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"gloo/transport/", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"recvvalue failed", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"sendbytes failed", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"got 0 bytes", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"distnetworkerror", kSymptom, Cause::NETWORK, kLostPeer, kCheckNetwork},
    {"termination signal", kSymptom, Cause::KILLED, "was sent SIGTERM, not by Muster",
     "Find out what sent it."},
});

// By the words with which a host's preparation fails.
constexpr auto kPreparationAdvice = std::to_array<std::pair<const char*, const char*>>({
    {"cannot enter the working folder",
     "Every host needs that folder. With no shared disk, set 'upload: true'."},
    {"' on PATH=",
     "Activate its environment before you submit, or name one with 'venv' or 'conda'."},
    {"venv: cannot run", "Every host needs that environment, at the same path."},
});

constexpr char kDebugKernel[] = "Run it again; if it repeats, use compute-sanitizer on the code.";
constexpr char kResetGpu[] = "Have the GPU reset; the job can run on other hosts.";
constexpr char kRestartHost[] = "Have the host restarted; the job can run on others.";

// Every Xid for which NVIDIA's catalogue (release 610) always asks for a reset or a restart is here
// with `needs_reset`. Xids 144 to 149, 154 and 159 need one only in some cases, which NVML's event
// does not tell apart, so they are left out.
constexpr auto kXids = std::to_array<Xid>({
    {13, Cause::GPU_ERROR, "an exception in a GPU kernel", kDebugKernel},
    {31, Cause::GPU_ERROR, "a page fault on the GPU", kDebugKernel},
    {43, Cause::GPU_ERROR, "a fault in a GPU kernel", kDebugKernel},
    {46, Cause::HARDWARE, "the GPU stopped responding", kResetGpu, true},
    {48, Cause::HARDWARE, "a double-bit error in its memory", kResetGpu, true},
    {62, Cause::HARDWARE, "its microcontroller halted", kResetGpu, true},
    {64, Cause::HARDWARE, "it failed to remap bad memory", kResetGpu, true},
    {74, Cause::HARDWARE, "an NVLink error", kResetGpu, false,
     "The GPU at the link's other end may be at fault."},
    {79, Cause::HARDWARE, "it fell off the bus", kRestartHost, true},
    {94, Cause::HARDWARE, "a contained error in its memory",
     "Run the job again; the GPU needs no reset."},
    {95, Cause::HARDWARE, "an uncontained error in its memory", kResetGpu, true},
    {109, Cause::HARDWARE, "a context switch timed out", kResetGpu, true},
    {110, Cause::HARDWARE, "a security fault", kResetGpu, true},
    {119, Cause::HARDWARE, "its firmware timed out", kResetGpu, true},
    {120, Cause::HARDWARE, "its firmware failed", kResetGpu, true},
    {136, Cause::HARDWARE, "an NVLink failed to train", kResetGpu, true},
    {140, Cause::HARDWARE, "an unrecovered error in its memory", kResetGpu, true},
    {143, Cause::HARDWARE, "it failed to start", kResetGpu, true},
    {150, Cause::HARDWARE, "the engine that manages its NVLinks failed", kResetGpu, true},
    {151, Cause::HARDWARE, "it failed to rotate its encryption keys", kRestartHost, true},
    {155, Cause::HARDWARE, "software took an NVLink down", kResetGpu, true},
    {156, Cause::HARDWARE, "it has retired a faulty part", kResetGpu, true},
    {158, Cause::HARDWARE, "a fatal timeout", kResetGpu, true},
});

}  // namespace

const Signature* FindSignature(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  for (const Signature& signature : kSignatures) {
    const std::vector<absl::string_view> parts = absl::StrSplit(signature.fragment, '*');
    const auto is_there = [&](absl::string_view part) { return absl::StrContains(lower, part); };
    if (std::ranges::all_of(parts, is_there)) return &signature;
  }
  return nullptr;
}

const char* AdviceOnPreparation(absl::string_view said) {
  for (const auto& [fragment, advice] : kPreparationAdvice) {
    if (absl::StrContains(said, fragment)) return advice;
  }
  return "";
}

const Xid* FindXid(uint32_t code) {
  const auto xid = std::ranges::find(kXids, code, &Xid::code);
  return xid == kXids.end() ? nullptr : &*xid;
}

}  // namespace muster
