#include "common/job/log_record.h"

#include <bit>
#include <cstring>

#include "common/base/checksum.h"

namespace muster {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr char kMark = '\xF5';
constexpr uint8_t kVersion = 1;

struct Header {
  char mark;
  uint8_t version;
  uint8_t stream;
  uint8_t continues_line;
  uint32_t size;
  int32_t source;
  uint32_t data_crc;
  int64_t unix_nanos;
  uint64_t sequence;
};
static_assert(sizeof(Header) + sizeof(uint32_t) == kRecordHeaderSize);

template <typename T>
absl::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
T Load(absl::string_view log, size_t offset) {
  T value;
  std::memcpy(&value, log.data() + offset, sizeof value);
  return value;
}

enum class Found { kRecord, kDamage, kTooShort };

Found Decode(absl::string_view log, LogRecord& record) {
  if (log.size() < kRecordHeaderSize) return Found::kTooShort;
  const auto header = Load<Header>(log, 0);
  if (header.mark != kMark || header.version != kVersion || header.size > kMaxRecordData ||
      !v1::LogChunk::Stream_IsValid(header.stream) ||
      Load<uint32_t>(log, sizeof header) != Crc32(BytesOf(header))) {
    return Found::kDamage;
  }
  if (log.size() < kRecordHeaderSize + header.size + kRecordTrailerSize) return Found::kTooShort;
  record = {.source = header.source,
            .stream = static_cast<v1::LogChunk::Stream>(header.stream),
            .continues_line = header.continues_line != 0,
            .unix_nanos = header.unix_nanos,
            .sequence = header.sequence,
            .data = log.substr(kRecordHeaderSize, header.size)};
  const bool whole = Load<uint32_t>(log, kRecordHeaderSize + header.size) == header.size &&
                     Crc32(record.data) == header.data_crc;
  return whole ? Found::kRecord : Found::kDamage;
}

}  // namespace

void AppendRecord(const LogRecord& record, std::string& log) {
  const Header header{.mark = kMark,
                      .version = kVersion,
                      .stream = static_cast<uint8_t>(record.stream),
                      .continues_line = static_cast<uint8_t>(record.continues_line),
                      .size = static_cast<uint32_t>(record.data.size()),
                      .source = record.source,
                      .data_crc = Crc32(record.data),
                      .unix_nanos = record.unix_nanos,
                      .sequence = record.sequence};
  const uint32_t header_crc = Crc32(BytesOf(header));
  for (const absl::string_view part :
       {BytesOf(header), BytesOf(header_crc), record.data, BytesOf(header.size)}) {
    log.append(part.data(), part.size());
  }
}

std::optional<LogRecord> RecordScanner::Next() {
  while (true) {
    LogRecord record;
    switch (Decode(log_.substr(offset_), record)) {
      case Found::kRecord:
        offset_ += record.encoded_size();
        return record;
      case Found::kTooShort:
        return std::nullopt;
      case Found::kDamage:
        offset_ = std::min(log_.find(kMark, offset_ + 1), log_.size());
        break;
    }
  }
}

std::optional<LogRecord> LastRecord(absl::string_view log) {
  if (log.size() < kRecordHeaderSize + kRecordTrailerSize) return std::nullopt;
  const size_t size =
      kRecordHeaderSize + Load<uint32_t>(log, log.size() - kRecordTrailerSize) + kRecordTrailerSize;
  LogRecord record;
  if (size > log.size() || Decode(log.substr(log.size() - size), record) != Found::kRecord ||
      record.encoded_size() != size) {
    return std::nullopt;
  }
  return record;
}

}  // namespace muster
