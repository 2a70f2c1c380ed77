#include "controller/store/database.h"

#include <algorithm>
#include <array>

#include "common/job_spec.h"
#include "common/logging.h"
#include "common/status.h"

namespace muster {
namespace {

constexpr uint64_t kSchemaVersion = 1;

constexpr std::array kSchema = {
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, user TEXT NOT NULL, name TEXT NOT NULL, "
    "request_id TEXT NOT NULL, listed INTEGER NOT NULL, active INTEGER NOT NULL, "
    "record BLOB NOT NULL)",
    "CREATE INDEX jobs_by_user ON jobs (user, id)",
    "CREATE INDEX jobs_by_name ON jobs (user, name, id)",
    "CREATE INDEX jobs_by_activity ON jobs (active, id)",
    "CREATE TABLE hosts (key TEXT PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE credentials (key TEXT PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE counters (last_job_id INTEGER NOT NULL)",
    "INSERT INTO counters VALUES (0)",
};

absl::Status CreateSchema(Sqlite& sqlite) {
  for (const char* statement : kSchema) RETURN_IF_ERROR(sqlite.Run(statement));
  return sqlite.Run(absl::StrCat("PRAGMA user_version = ", kSchemaVersion));
}

}  // namespace

absl::StatusOr<Database> Database::Open(const std::string& path) {
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(path));
  uint64_t version = 0;
  RETURN_IF_ERROR(sqlite.Run("PRAGMA user_version", {},
                             [&](const Sqlite::Row& row) { version = row.Number(0); }));
  if (version > kSchemaVersion) {
    return Refused(path, " has format ", version, ", and this release reads up to ", kSchemaVersion,
                   "; upgrade muster-controller");
  }
  RETURN_IF_ERROR(sqlite.Run("PRAGMA journal_mode = WAL"));
  RETURN_IF_ERROR(sqlite.Run("PRAGMA synchronous = FULL"));
  // An ended job's secrets are not to linger in free pages.
  RETURN_IF_ERROR(sqlite.Run("PRAGMA secure_delete = ON"));
  if (version == 0) RETURN_IF_ERROR(sqlite.Transact([&] { return CreateSchema(sqlite); }));
  return Database(std::move(sqlite));
}

absl::StatusOr<StoredState> Database::LoadCluster() {
  StoredState state;
  ASSIGN_OR_RETURN(state.hosts, Select<v1::HostRecord>("SELECT key, record FROM hosts"));
  ASSIGN_OR_RETURN(
      state.active_jobs,
      Select<v1::JobRecord>("SELECT id, record FROM jobs WHERE active = 1 ORDER BY id"));
  RETURN_IF_ERROR(sqlite_.Run("SELECT user, request_id, id FROM jobs ORDER BY id DESC LIMIT ?",
                              {kRememberedRequests}, [&](const Sqlite::Row& row) {
                                state.requests.push_back({.user = row.Bytes(0),
                                                          .request_id = row.Bytes(1),
                                                          .job_id = row.Number(2)});
                              }));
  std::ranges::reverse(state.requests);
  RETURN_IF_ERROR(sqlite_.Run("SELECT last_job_id FROM counters", {},
                              [&](const Sqlite::Row& row) { state.last_job_id = row.Number(0); }));
  return state;
}

absl::StatusOr<std::vector<v1::CredentialRecord>> Database::LoadCredentials() {
  return Select<v1::CredentialRecord>("SELECT rowid, record FROM credentials");
}

absl::Status Database::Write(const Changes& changes) {
  return sqlite_.Transact([&] {
    for (const auto& [id, job] : changes.jobs) {
      const uint64_t listed = job.spec().unlisted() ? 0 : 1;
      const uint64_t active = HasEnded(job.state()) ? 0 : 1;
      RETURN_IF_ERROR(sqlite_.Run(
          "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?) "
          "ON CONFLICT (id) DO UPDATE SET active = excluded.active, record = excluded.record",
          {id, job.user(), job.spec().name(), job.request_id(), listed, active,
           Sqlite::Blob{job.SerializeAsString()}}));
    }
    RETURN_IF_ERROR(WriteKeyed("hosts", changes.hosts));
    RETURN_IF_ERROR(WriteKeyed("credentials", changes.credentials));
    if (changes.last_job_id == 0) return absl::OkStatus();
    return sqlite_.Run("UPDATE counters SET last_job_id = ?", {changes.last_job_id});
  });
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::JobWithId(uint64_t id) {
  return Select<v1::JobRecord>("SELECT id, record FROM jobs WHERE id = ?", {id});
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::LatestJob(const std::string& user,
                                                               const std::string& name) {
  if (name.empty()) {
    return Select<v1::JobRecord>(
        "SELECT id, record FROM jobs WHERE listed AND user = ? ORDER BY id DESC LIMIT 1", {user});
  }
  return Select<v1::JobRecord>(
      "SELECT id, record FROM jobs WHERE listed AND user = ? AND name = ? ORDER BY id DESC LIMIT 1",
      {user, name});
}

absl::StatusOr<std::vector<v1::JobRecord>> Database::EndedJobs(uint64_t limit) {
  return Select<v1::JobRecord>(
      "SELECT id, record FROM jobs WHERE listed AND active = 0 ORDER BY id DESC LIMIT ?", {limit});
}

// The query gives a key for messages, and then the record.
template <typename Record>
absl::StatusOr<std::vector<Record>> Database::Select(const std::string& sql,
                                                     std::initializer_list<Sqlite::Value> values) {
  std::vector<Record> records;
  RETURN_IF_ERROR(sqlite_.Run(sql, values, [&](const Sqlite::Row& row) {
    if (records.emplace_back().ParseFromString(row.Bytes(1))) return;
    LogError("passing over the damaged ", Record::descriptor()->name(), " ", row.Bytes(0));
    records.pop_back();
  }));
  return records;
}

template <typename Record>
absl::Status Database::WriteKeyed(absl::string_view table,
                                  const std::map<std::string, std::optional<Record>>& records) {
  for (const auto& [key, record] : records) {
    RETURN_IF_ERROR(
        record ? sqlite_.Run(absl::StrCat("REPLACE INTO ", table, " VALUES (?, ?)"),
                             {key, Sqlite::Blob{record->SerializeAsString()}})
               : sqlite_.Run(absl::StrCat("DELETE FROM ", table, " WHERE key = ?"), {key}));
  }
  return absl::OkStatus();
}

}  // namespace muster
