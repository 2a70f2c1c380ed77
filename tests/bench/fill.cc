// bench_fill DATABASE FINISHED WAITING: adds so many copies of the latest job that has ended, and
// then of the latest that is queued. The controller must be stopped.
#include <iostream>

#include "common/base/random.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "controller/store/database.h"

namespace muster {
namespace {

absl::Status AddCopies(Database& database, v1::JobRecord job, size_t count, uint64_t& last_id) {
  Changes changes;
  while (changes.jobs.size() < count) {
    job.set_id(++last_id);
    job.set_request_id(RandomHex(16));
    changes.jobs[last_id] = JobChange::Of(job, 0);
  }
  changes.last_job_id = last_id;
  return database.Write(changes);
}

absl::Status Fill(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) return Invalid("usage: bench_fill DATABASE FINISHED WAITING");
  ASSIGN_OR_RETURN(const size_t finished, ParseNumber(arguments[1], 0, 1'000'000));
  ASSIGN_OR_RETURN(const size_t waiting, ParseNumber(arguments[2], 0, 1'000'000));
  ASSIGN_OR_RETURN(Database database, Database::Open(arguments[0]));
  ASSIGN_OR_RETURN(StoredState state, database.LoadCluster());
  ASSIGN_OR_RETURN(const std::vector<uint64_t> ids, database.LatestEndedIds(1));
  if (ids.empty() || state.active_jobs.empty()) return Refused("there is no job to copy");
  ASSIGN_OR_RETURN(const std::vector<v1::JobRecord> ended, database.JobWithId(ids.front()));
  RETURN_IF_ERROR(AddCopies(database, ended.front(), finished, state.last_job_id));
  return AddCopies(database, state.active_jobs.back(), waiting, state.last_job_id);
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  const absl::Status status = muster::Fill({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
