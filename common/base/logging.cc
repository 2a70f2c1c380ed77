#include "common/base/logging.h"

#include <cstdlib>

// Debian has no static spdlog, so it is compiled here and nowhere else.
#define FMT_HEADER_ONLY
#define SPDLOG_FMT_EXTERNAL
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

#include "common/base/text.h"

namespace muster {

void StartLogging() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("muster"));
  const bool journal_adds_time = std::getenv("JOURNAL_STREAM") != nullptr;
  spdlog::set_pattern(journal_adds_time ? "%l: %v" : "%Y-%m-%d %H:%M:%S.%e %l: %v");
}

void Log(Severity severity, absl::string_view message) {
  spdlog::level::level_enum level = spdlog::level::info;
  if (severity == Severity::kWarning) level = spdlog::level::warn;
  if (severity == Severity::kError) level = spdlog::level::err;
  const std::string printable = Printable(message);
  spdlog::default_logger_raw()->log(level, spdlog::string_view_t(printable));
}

}  // namespace muster
