#include "ctl/check/findings.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "ctl/view/gpu_summary.h"

namespace muster {
namespace {

constexpr uint64_t kKibPerGib = uint64_t{1} << 20;

enum class Level { kFine, kWarning, kFailure };

// Empty text means that the host could not be asked.
struct Reading {
  std::string text;
  Level level = Level::kFine;
  std::string advice;
};

struct Column {
  const char* heading;
  Reading (*read)(const CheckedHost&);
  // How much it matters if a host differs from most.
  Level if_odd = Level::kFine;
  bool needs_job = false;
};

std::string Fact(const CheckedHost& host, const std::string& name) {
  const auto fact = host.probe.facts.find(name);
  return fact == host.probe.facts.end() ? "" : fact->second;
}

Reading SizeReading(const std::string& kib_text, uint64_t least_kib, const std::string& advice) {
  uint64_t kib = 0;
  if (!absl::SimpleAtoi(kib_text, &kib)) return {.text = kib_text};
  std::string text = absl::StrCat(kib, "K");
  if (kib >= 1024) {
    text = kib < kKibPerGib ? absl::StrCat(kib >> 10, "M") : absl::StrCat(kib >> 20, "G");
  }
  return {
      .text = text, .level = kib < least_kib ? Level::kWarning : Level::kFine, .advice = advice};
}

Reading ReadState(const CheckedHost& host) {
  const std::string& why = host.status.reason().empty() ? host.probe.failure : host.status.reason();
  if (why.empty()) return {.text = "ok"};
  return {.text = "failed", .level = Level::kFailure, .advice = why};
}

Reading ReadGpus(const CheckedHost& host) {
  Reading reading{.text = DescribeModels(host.status)};
  if (const std::string used = UsedByOthers(host.status); !used.empty()) {
    reading = {.text = reading.text, .level = Level::kWarning, .advice = used};
  }
  if (!host.status.warnings().empty()) {
    reading = {.text = reading.text,
               .level = Level::kWarning,
               .advice = absl::StrJoin(host.status.warnings(), "; ")};
  }
  if (!host.status.device_trouble().empty()) {
    reading = {
        .text = reading.text, .level = Level::kFailure, .advice = host.status.device_trouble()};
  }
  return reading;
}

Reading ReadFiles(const CheckedHost& host) {
  uint64_t limit = 0;
  const bool low = absl::SimpleAtoi(Fact(host, "files"), &limit) && limit < 4096;
  return {.text = Fact(host, "files"),
          .level = low ? Level::kWarning : Level::kFine,
          .advice =
              "data loaders may run out of descriptors; raise 'ulimit -n' where the agent starts, "
              "or in setup"};
}

Reading ReadClock(const CheckedHost& host) {
  if (!host.status.has_clock_skew()) return {};
  const absl::Duration skew = FromProto(host.status.clock_skew());
  return {.text = absl::StrFormat(
              "%+.1fs", absl::ToDoubleSeconds(absl::Trunc(skew, absl::Milliseconds(100)))),
          .level = absl::AbsDuration(skew) > absl::Seconds(2) ? Level::kWarning : Level::kFine,
          .advice = "it differs from the controller's; run an NTP client"};
}

Reading ReadRemoveIpc(const CheckedHost& host) {
  if (Fact(host, "remove_ipc").empty()) {
    return {.text = host.probe.facts.contains("shm") ? "no" : ""};
  }
  return {.text = "yes",
          .level = Level::kWarning,
          .advice =
              "logind deletes your shared memory when you log out of this host; set "
              "RemoveIPC=no in logind.conf, or run 'loginctl enable-linger'"};
}

Reading ReadReach(const CheckedHost& host) {
  if (!host.probe.facts.contains("unreached")) return {};
  const std::vector<std::string> unreached = SplitList(Fact(host, "unreached"));
  if (unreached.empty()) return {.text = "ok"};
  return {.text = "blocked",
          .level = Level::kFailure,
          .advice = "it cannot connect to " + ListSome(unreached) +
                    "; check firewalls, routes and the agents' --address"};
}

constexpr auto kColumns = std::to_array<Column>({
    {"STATE", ReadState},
    {"GPUS", ReadGpus, Level::kWarning},
    {"DRIVER",
     [](const CheckedHost& host) { return Reading{.text = host.status.driver_version()}; },
     Level::kWarning},
    {"MEMLOCK",
     [](const CheckedHost& host) {
       return SizeReading(
           Fact(host, "memlock"), kKibPerGib,
           "RDMA needs to pin more memory; raise the hard limit that the agent starts with");
     }},
    {"FILES", ReadFiles},
    {"SHM",
     [](const CheckedHost& host) {
       return SizeReading(Fact(host, "shm"), kKibPerGib,
                          "data loaders and NCCL will die of bus errors; enlarge /dev/shm");
     }},
    {"DISK",
     [](const CheckedHost& host) {
       return SizeReading(Fact(host, "disk"), kKibPerGib, "little space is free");
     }},
    {"CLOCK", ReadClock},
    {"REMOVEIPC", ReadRemoveIpc},
    {"PEERS", ReadReach},
    {"PYTHON", [](const CheckedHost& host) { return Reading{.text = Fact(host, "python")}; },
     Level::kFailure, true},
    {"FRAMEWORKS",
     [](const CheckedHost& host) { return Reading{.text = Fact(host, "frameworks")}; },
     Level::kFailure, true},
});

// In a tie, the first host's value is the usual one.
void MarkOdd(Level level, std::vector<Reading>& readings) {
  std::map<std::string, size_t> counts;
  for (const Reading& reading : readings) counts[reading.text] += reading.text.empty() ? 0 : 1;
  const std::string usual = std::ranges::max_element(readings, {}, [&](const Reading& reading) {
                              return counts[reading.text];
                            })->text;
  for (Reading& reading : readings) {
    if (reading.text.empty() || reading.text == usual || reading.level >= level) continue;
    reading.level = level;
    reading.advice = "other hosts have " + usual;
  }
}

Cell CellOf(const Reading& reading) {
  const std::string text = reading.text.empty() ? "-" : reading.text;
  if (reading.level == Level::kFine) return {.text = text};
  return reading.level == Level::kWarning ? Cell{.text = text + " ?", .style = Style::kYellow}
                                          : Cell{.text = text + " !", .style = Style::kRed};
}

}  // namespace

Findings Judge(const std::vector<CheckedHost>& hosts, bool with_job) {
  Findings findings{.table = {{{"HOST"}}}};
  for (const CheckedHost& host : hosts) findings.table.push_back({{host.status.name()}});
  for (const Column& column : kColumns) {
    if (column.needs_job && !with_job) continue;
    std::vector<Reading> readings(hosts.size());
    std::ranges::transform(hosts, readings.begin(), column.read);
    MarkOdd(column.if_odd, readings);
    findings.table[0].push_back({column.heading});
    // Hosts with the same trouble share a line.
    std::map<std::pair<Level, std::string>, std::vector<std::string>> troubled;
    for (size_t i = 0; i < hosts.size(); ++i) {
      const Reading& reading = readings[i];
      findings.table[i + 1].push_back(CellOf(reading));
      if (reading.level == Level::kFine) continue;
      const std::string what = column.read == ReadState
                                   ? reading.advice
                                   : absl::StrCat(absl::AsciiStrToLower(column.heading), " ",
                                                  reading.text, ": ", reading.advice);
      troubled[{reading.level, what}].push_back(hosts[i].status.name());
    }
    for (const auto& [trouble, names] : troubled) {
      (trouble.first == Level::kFailure ? findings.failures : findings.warnings)
          .push_back(absl::StrCat(ListSome(names), ": ", trouble.second));
    }
  }
  return findings;
}

}  // namespace muster
