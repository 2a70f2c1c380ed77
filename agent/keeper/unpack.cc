#include "agent/keeper/unpack.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "archive.h"
#include "archive_entry.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/files.h"

namespace muster {
namespace {

constexpr int kExtractFlags = ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS |
                              ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_SYMLINKS;
constexpr size_t kBlockBytes = size_t{256} << 10;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

absl::Status ErrorOf(const Archive& source) {
  const absl::string_view what = absl::NullSafeStringView(archive_error_string(source.get()));
  const int number = archive_errno(source.get());
  return number > 0 && number != EILSEQ ? absl::ErrnoToStatus(number, what) : Invalid(what);
}

bool IsSignalPending() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigisemptyset(&pending) == 0;
}

absl::Status ExtractHere(int input) {
  const Archive reader(archive_read_new(), archive_read_free);
  const Archive writer(archive_write_disk_new(), archive_write_free);
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_write_disk_set_options(writer.get(), kExtractFlags);
  if (archive_read_open_fd(reader.get(), input, kBlockBytes) != ARCHIVE_OK) return ErrorOf(reader);
  while (!IsSignalPending()) {
    archive_entry* entry = nullptr;
    const int read = archive_read_next_header(reader.get(), &entry);
    if (read == ARCHIVE_EOF) {
      return archive_write_close(writer.get()) == ARCHIVE_OK ? absl::OkStatus() : ErrorOf(writer);
    }
    if (read < ARCHIVE_WARN) return ErrorOf(reader);
    const std::string name = Quoted(absl::NullSafeStringView(archive_entry_pathname(entry)));
    const auto type = archive_entry_filetype(entry);
    if (archive_entry_hardlink(entry) != nullptr ||
        (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK)) {
      return Invalid(name, " is not a file, a folder or a symbolic link");
    }
    if (archive_read_extract2(reader.get(), entry, writer.get()) != ARCHIVE_OK) {
      return Annotate(ErrorOf(reader), name);
    }
  }
  return absl::CancelledError("the job was stopped");
}

}  // namespace

absl::Status Unpack(int input, const std::string& folder) {
  // A stop is seen between two files, so that it leaves no half of a folder.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);

  RETURN_IF_ERROR(MakeFolder(ParentFolder(folder)));
  std::string draft = folder + ".partial-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) return ErrnoError("cannot make ", folder);
  absl::Status status =
      chdir(draft.c_str()) == 0 ? ExtractHere(input) : ErrnoError("cannot enter ", draft);
  if (status.ok() && rename(draft.c_str(), folder.c_str()) != 0 && errno != ENOTEMPTY &&
      errno != EEXIST) {
    status = ErrnoError("cannot make ", folder);
  }
  RemoveTree(draft).IgnoreError();
  return status;
}

}  // namespace muster
