#pragma once

#include <map>
#include <optional>
#include <string>

#include "controller/jobs/job_change.h"

namespace muster {

// What a controller has on its disk.
struct StoredRecords {
  std::map<uint64_t, v1::JobRecord> jobs;
  std::map<std::string, std::optional<v1::HostRecord>> hosts;
  uint64_t last_job_id = 0;
};

// Does to a whole record what the database does to a job's rows.
inline void Apply(const JobChange& change, v1::JobRecord& stored) {
  v1::JobRecord job = change.job;
  for (int i = 0; i < change.attempt_count; ++i) {
    *job.add_attempts() =
        change.attempts.contains(i) ? change.attempts.at(i) : stored.attempts().at(i);
  }
  stored = std::move(job);
}

}  // namespace muster
