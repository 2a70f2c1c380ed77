#include "agent/keeper/preparation/unpack.h"

#include <csignal>
#include <memory>

#include "agent/keeper/preparation/draft_folder.h"
#include "archive.h"
#include "archive_entry.h"
#include "common/base/status.h"
#include "common/base/text.h"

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

absl::Status CheckNotStopped() {
  sigset_t pending;
  const bool stopped = sigpending(&pending) == 0 && sigisemptyset(&pending) == 0;
  return stopped ? absl::CancelledError("the job was stopped") : absl::OkStatus();
}

// Block by block, so that a stop need not wait for the end of a large file.
absl::Status ExtractEntry(const Archive& reader, archive_entry* entry, const Archive& writer) {
  if (archive_write_header(writer.get(), entry) != ARCHIVE_OK) return ErrorOf(writer);
  while (true) {
    RETURN_IF_ERROR(CheckNotStopped());
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int read = archive_read_data_block(reader.get(), &block, &size, &offset);
    if (read == ARCHIVE_EOF) break;
    if (read != ARCHIVE_OK) return ErrorOf(reader);
    if (archive_write_data_block(writer.get(), block, size, offset) < 0) return ErrorOf(writer);
  }
  return archive_write_finish_entry(writer.get()) == ARCHIVE_OK ? absl::OkStatus()
                                                                : ErrorOf(writer);
}

absl::Status ExtractHere(int input) {
  const Archive reader(archive_read_new(), archive_read_free);
  const Archive writer(archive_write_disk_new(), archive_write_free);
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_write_disk_set_options(writer.get(), kExtractFlags);
  if (archive_read_open_fd(reader.get(), input, kBlockBytes) != ARCHIVE_OK) return ErrorOf(reader);
  while (true) {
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
    RETURN_IF_ERROR(Annotate(ExtractEntry(reader, entry, writer), name));
  }
}

}  // namespace

absl::Status Unpack(int input, const std::string& folder) {
  // A stop is seen between two blocks, so that this process lives to remove its draft.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  return MakeThroughDraft(folder, [input] { return ExtractHere(input); });
}

}  // namespace muster
