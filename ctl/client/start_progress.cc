#include "ctl/client/start_progress.h"

#include <unistd.h>

#include <optional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

#include "ctl/view/job_report.h"
#include "ctl/view/terminal.h"

namespace muster {

struct StartProgress::Shared {
  absl::Mutex mutex;
  std::optional<ProgressLine> line ABSL_GUARDED_BY(mutex){std::in_place};

  // Returns whether to go on.
  bool Show(const absl::StatusOr<v1::JobStatus>& job) {
    const absl::MutexLock lock(&mutex);
    if (!job.ok() || job->state() > v1::JobStatus::PREPARING) line.reset();
    if (!line) return false;
    line->Show(absl::StrCat(job->state() == v1::JobStatus::QUEUED ? "queued" : "preparing", " for ",
                            Elapsed(*job), ", waiting for ", job->waiting_for()));
    return true;
  }
};

// The thread is detached, so that ctl never waits for its call to an unreachable controller.
StartProgress::StartProgress(const ClientConfig& config, const v1::JobRef& job)
    : shared_(std::make_shared<Shared>()) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::thread([shared = shared_, config, job] {
    absl::SleepFor(absl::Seconds(1));
    for (Client client(config); shared->Show(client.CallOnce(rpc::kGetJob, job));) {
      absl::SleepFor(absl::Seconds(1));
    }
  }).detach();
}

StartProgress::~StartProgress() {
  const absl::MutexLock lock(&shared_->mutex);
  shared_->line.reset();
}

}  // namespace muster
