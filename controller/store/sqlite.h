// SQLite with owned handles and absl::Status.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct sqlite3;
struct sqlite3_stmt;

namespace muster {

// One thread at a time.
class Sqlite {
 public:
  struct Blob {
    absl::string_view bytes;
  };
  using Value = std::variant<uint64_t, absl::string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    uint64_t Number(int column) const;
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<Sqlite> Open(const std::string& path);

  // Runs one statement, with `values` for its question marks.
  absl::Status Run(const std::string& sql, std::initializer_list<Value> values = {},
                   const std::function<void(const Row&)>& on_row = nullptr);

  // Commits what `work` does, or none of it.
  absl::Status Transact(const std::function<absl::Status()>& work);

  const std::string& path() const { return path_; }

 private:
  absl::Status Error() const;

  std::string path_;
  std::shared_ptr<sqlite3> database_;
  std::map<std::string, std::shared_ptr<sqlite3_stmt>> statements_;
};

}  // namespace muster
