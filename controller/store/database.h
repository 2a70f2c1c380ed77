// The controller's records on disk. Each is a proto, beside the columns that it is looked up by.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "controller/cluster/cluster.h"
#include "controller/cluster/effects.h"
#include "controller/store/sqlite.h"

namespace muster {

// One thread at a time. A damaged record is logged; a job's reads as failed, and any other is
// passed over.
class Database {
 public:
  // So that expiry holds up no commit for long.
  static constexpr uint64_t kMostExpiredAtOnce = 500;

  // Makes the file if it is not there.
  static absl::StatusOr<Database> Open(const std::string& path);

  // Copies a database, which may be in use, as it stands at one moment. The copy loads as restored
  // until a new last_job_id is written to it.
  static absl::Status BackUp(const std::string& path, const std::string& copy_path);

  absl::StatusOr<StoredState> LoadCluster();
  absl::StatusOr<std::vector<v1::CredentialRecord>> LoadCredentials();

  // Returns once the changes would survive a power cut.
  absl::Status Write(const Changes& changes);

  // Deletes ended jobs that are too old or not among the latest `limit`, and returns their ids.
  absl::StatusOr<std::vector<uint64_t>> Expire(absl::Time ended_before, uint64_t limit);

  // Each returns the latest first.
  absl::StatusOr<std::vector<v1::JobRecord>> JobWithId(uint64_t id);
  // An empty name matches any.
  absl::StatusOr<std::vector<v1::JobRecord>> LatestJob(const std::string& user,
                                                       const std::string& name);

  // These two pass over unlisted jobs. The second goes in order of id.
  absl::StatusOr<std::vector<uint64_t>> LatestEndedIds(uint64_t limit);
  using JobVisitor = std::function<void(v1::JobRecord)>;
  absl::Status VisitEndedJobs(uint64_t first_id, uint64_t limit, const JobVisitor& visit);

 private:
  explicit Database(Sqlite sqlite) : sqlite_(std::move(sqlite)) {}

  absl::StatusOr<std::vector<v1::JobRecord>> SelectJobs(
      absl::string_view condition, std::initializer_list<Sqlite::Value> values = {});
  absl::Status VisitJobs(absl::string_view condition, std::initializer_list<Sqlite::Value> values,
                         const JobVisitor& visit);
  // Adds so many attempts to the job, and returns whether each was there and undamaged.
  absl::StatusOr<bool> ReadAttempts(uint64_t count, v1::JobRecord& job);
  absl::Status WriteJob(const JobChange& change);
  template <typename Record>
  absl::StatusOr<std::vector<Record>> SelectKeyed(absl::string_view table);
  template <typename Record>
  absl::Status WriteKeyed(absl::string_view table,
                          const std::map<std::string, std::optional<Record>>& records);

  Sqlite sqlite_;
};

}  // namespace muster
