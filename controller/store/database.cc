#include "controller/store/database.h"

#include <algorithm>

#include "common/base/checksum.h"
#include "common/base/logging.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "common/os/disk.h"
#include "controller/store/schema.h"

namespace muster {
namespace {

// SQLite checks its pages' structure, but not what they hold.
template <typename Record>
bool Parse(const Sqlite::Row& row, Record& record) {
  const std::string bytes = row.Bytes(1);
  if (Crc32(bytes) == row.Number(2) && record.ParseFromString(bytes)) return true;
  LogError("the ", Record::descriptor()->name(), " ", Printable(row.Bytes(0)), " is damaged");
  return false;
}

// From the columns beside the record, so that the job does not just vanish.
v1::JobRecord DamagedJob(const Sqlite::Row& row) {
  const Verdict verdict = PlainVerdict(
      v1::Cause::HOST_FAULT,
      "its record on the controller's disk is damaged; 'ctl hosts' shows whether it still runs");
  v1::JobRecord job;
  job.set_id(row.Number(0));
  job.set_user(Printable(row.Bytes(3)));
  job.mutable_spec()->set_name(Printable(row.Bytes(4)));
  job.set_state(v1::JobStatus::FAILED);
  *job.mutable_submit_time() = *job.mutable_end_time() =
      ToProto(absl::FromUnixSeconds(static_cast<int64_t>(row.Number(5))));
  *job.mutable_cause() = verdict.cause;
  job.set_exit_code(verdict.exit_code);
  return job;
}

}  // namespace

absl::StatusOr<Database> Database::Open(const std::string& path) {
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(path));
  RETURN_IF_ERROR(sqlite.Run("PRAGMA synchronous = FULL"));
  // An ended job's secrets are not to linger in free pages.
  RETURN_IF_ERROR(sqlite.Run("PRAGMA secure_delete = ON"));
  RETURN_IF_ERROR(UpgradeSchema(sqlite));
  ASSIGN_OR_RETURN(const Disk disk, DiskOf(path));
  // A write-ahead log keeps its index in shared memory, which a network file system does not share.
  RETURN_IF_ERROR(sqlite.Run(disk.remote_kind.empty() ? "PRAGMA journal_mode = WAL"
                                                      : "PRAGMA journal_mode = TRUNCATE"));
  return Database(std::move(sqlite));
}

absl::Status Database::BackUp(const std::string& path, const std::string& copy_path) {
  ASSIGN_OR_RETURN(Sqlite original, Sqlite::Open(path));
  RETURN_IF_ERROR(original.Run("VACUUM INTO ?", {copy_path}));
  ASSIGN_OR_RETURN(Database copy, Open(copy_path));
  return copy.sqlite_.Run("UPDATE counters SET restored = 1");
}

absl::StatusOr<StoredState> Database::LoadCluster() {
  StoredState state;
  ASSIGN_OR_RETURN(state.hosts, SelectKeyed<v1::HostRecord>("hosts"));
  ASSIGN_OR_RETURN(state.active_jobs, SelectJobs("active = 1 ORDER BY id"));
  for (const v1::JobRecord& job : state.active_jobs) {
    if (!HasEnded(job.state())) continue;
    // It is damaged. On a full disk, the next start tries again.
    sqlite_.Run("UPDATE jobs SET active = 0, end_time = unixepoch() WHERE id = ?", {job.id()})
        .IgnoreError();
  }
  std::erase_if(state.active_jobs, [](const auto& job) { return HasEnded(job.state()); });
  RETURN_IF_ERROR(sqlite_.Run("SELECT user, request_id, id FROM jobs ORDER BY id DESC LIMIT ?",
                              {kRememberedRequests}, [&](const Sqlite::Row& row) {
                                state.requests.push_back({.user = row.Bytes(0),
                                                          .request_id = row.Bytes(1),
                                                          .job_id = row.Number(2)});
                              }));
  std::ranges::reverse(state.requests);
  RETURN_IF_ERROR(sqlite_.Run(
      "SELECT max(last_job_id, (SELECT ifnull(max(id), 0) FROM jobs)), restored FROM counters", {},
      [&](const Sqlite::Row& row) {
        state.last_job_id = row.Number(0);
        state.restored = row.Number(1) != 0;
      }));
  return state;
}

absl::StatusOr<std::vector<v1::CredentialRecord>> Database::LoadCredentials() {
  return SelectKeyed<v1::CredentialRecord>("credentials");
}

absl::Status Database::Write(const Changes& changes) {
  return sqlite_.Transact([&] {
    for (const auto& [id, change] : changes.jobs) RETURN_IF_ERROR(WriteJob(change));
    RETURN_IF_ERROR(WriteKeyed("hosts", changes.hosts));
    RETURN_IF_ERROR(WriteKeyed("credentials", changes.credentials));
    if (changes.last_job_id == 0) return absl::OkStatus();
    return sqlite_.Run("UPDATE counters SET last_job_id = ?, restored = 0", {changes.last_job_id});
  });
}

absl::Status Database::WriteJob(const JobChange& change) {
  const v1::JobRecord& job = change.job;
  const uint64_t listed = job.spec().unlisted() ? 0 : 1;
  const uint64_t active = HasEnded(job.state()) ? 0 : 1;
  const uint64_t end_time = job.end_time().seconds();
  const std::string bytes = job.SerializeAsString();
  RETURN_IF_ERROR(sqlite_.Run(
      "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
      "active = excluded.active, record = excluded.record, checksum = excluded.checksum, "
      "end_time = excluded.end_time, attempt_count = excluded.attempt_count",
      {job.id(), job.user(), job.spec().name(), job.request_id(), listed, active,
       Sqlite::Blob{bytes}, Crc32(bytes), end_time, static_cast<uint64_t>(change.attempt_count)}));
  for (const auto& [index, attempt] : change.attempts) {
    const std::string row = attempt.SerializeAsString();
    RETURN_IF_ERROR(
        sqlite_.Run("REPLACE INTO attempts VALUES (?, ?, ?, ?)",
                    {job.id(), static_cast<uint64_t>(index + 1), Sqlite::Blob{row}, Crc32(row)}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<uint64_t>> Database::Expire(absl::Time ended_before, uint64_t limit) {
  const uint64_t seconds = std::max<int64_t>(absl::ToUnixSeconds(ended_before), 0);
  uint64_t excess = 0;
  // Counting all the rows is far quicker than counting the many that meet a condition.
  RETURN_IF_ERROR(
      sqlite_.Run("SELECT max(0, (SELECT count(*) FROM jobs) - (SELECT count(*) FROM jobs WHERE "
                  "active = 1) - ?)",
                  {limit}, [&](const Sqlite::Row& row) { excess = row.Number(0); }));
  std::vector<uint64_t> ids;
  RETURN_IF_ERROR(sqlite_.Run(
      "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE active = 0 AND end_time < ? "
      "UNION ALL SELECT id FROM (SELECT id FROM jobs WHERE active = 0 ORDER BY end_time LIMIT ?) "
      "LIMIT ?) RETURNING id",
      {seconds, excess, kMostExpiredAtOnce},
      [&](const Sqlite::Row& row) { ids.push_back(row.Number(0)); }));
  return ids;
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::JobWithId(uint64_t id) {
  return SelectJobs("id = ?", {id});
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::LatestJob(const std::string& user,
                                                               const std::string& name) {
  if (name.empty()) return SelectJobs("listed AND user = ? ORDER BY id DESC LIMIT 1", {user});
  return SelectJobs("listed AND user = ? AND name = ? ORDER BY id DESC LIMIT 1", {user, name});
}

absl::StatusOr<std::vector<uint64_t>> Database::LatestEndedIds(uint64_t limit) {
  std::vector<uint64_t> ids;
  RETURN_IF_ERROR(
      sqlite_.Run("SELECT id FROM jobs WHERE listed AND active = 0 ORDER BY id DESC LIMIT ?",
                  {limit}, [&](const Sqlite::Row& row) { ids.push_back(row.Number(0)); }));
  return ids;
}

absl::Status Database::VisitEndedJobs(uint64_t first_id, uint64_t limit, const JobVisitor& visit) {
  return VisitJobs("listed AND active = 0 AND id >= ? ORDER BY id LIMIT ?", {first_id, limit},
                   visit);
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::SelectJobs(
    absl::string_view condition, std::initializer_list<Sqlite::Value> values) {
  std::vector<v1::JobRecord> jobs;
  RETURN_IF_ERROR(
      VisitJobs(condition, values, [&](v1::JobRecord job) { jobs.push_back(std::move(job)); }));
  return jobs;
}

absl::Status Database::VisitJobs(absl::string_view condition,
                                 std::initializer_list<Sqlite::Value> values,
                                 const JobVisitor& visit) {
  absl::Status attempts_read;
  RETURN_IF_ERROR(sqlite_.Run(
      absl::StrCat(
          "SELECT id, record, checksum, user, name, end_time, attempt_count FROM jobs WHERE ",
          condition),
      values, [&](const Sqlite::Row& row) {
        v1::JobRecord job;
        const absl::StatusOr<bool> sound =
            Parse(row, job) ? ReadAttempts(row.Number(6), job) : false;
        attempts_read.Update(sound.status());
        if (attempts_read.ok()) visit(*sound ? std::move(job) : DamagedJob(row));
      }));
  return attempts_read;
}

absl::StatusOr<bool> Database::ReadAttempts(uint64_t count, v1::JobRecord& job) {
  if (count == 0) return true;
  uint64_t sound = 0;
  RETURN_IF_ERROR(sqlite_.Run(
      "SELECT job_id, record, checksum FROM attempts WHERE job_id = ? AND number <= ? ORDER BY "
      "number",
      {job.id(), count},
      [&](const Sqlite::Row& row) { sound += Parse(row, *job.add_attempts()) ? 1 : 0; }));
  return sound == count;
}

template <typename Record>
absl::StatusOr<std::vector<Record>> Database::SelectKeyed(absl::string_view table) {
  std::vector<Record> records;
  RETURN_IF_ERROR(sqlite_.Run(absl::StrCat("SELECT rowid, record, checksum FROM ", table), {},
                              [&](const Sqlite::Row& row) {
                                if (!Parse(row, records.emplace_back())) records.pop_back();
                              }));
  return records;
}

template <typename Record>
absl::Status Database::WriteKeyed(absl::string_view table,
                                  const std::map<std::string, std::optional<Record>>& records) {
  for (const auto& [key, record] : records) {
    const std::string bytes = record ? record->SerializeAsString() : "";
    RETURN_IF_ERROR(
        record ? sqlite_.Run(absl::StrCat("REPLACE INTO ", table, " VALUES (?, ?, ?)"),
                             {key, Sqlite::Blob{bytes}, Crc32(bytes)})
               : sqlite_.Run(absl::StrCat("DELETE FROM ", table, " WHERE key = ?"), {key}));
  }
  return absl::OkStatus();
}

}  // namespace muster
