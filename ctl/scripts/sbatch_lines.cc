#include "ctl/scripts/sbatch_lines.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

// The options of sbatch(1) whose value may be the next word.
constexpr char kTakeValues[] =
    "account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment "
    "constraint container container-id core-spec cores-per-socket cpu-freq cpus-per-gpu "
    "cpus-per-task deadline delay-boot dependency distribution error exclude export export-file "
    "extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task "
    "gres gres-flags hint input job-name kill-on-invalid-dep licenses mail-type mail-user "
    "mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile nodelist nodes ntasks "
    "ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition "
    "power prefer priority profile qos reservation segment signal sockets-per-node switches "
    "thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes "
    "wckey wrap";

// Those that take no value, or take one only after `=`.
constexpr char kSwitches[] =
    "contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue overcommit "
    "oversubscribe parsable propagate quiet reboot requeue spread-job test-only use-min-nodes "
    "verbose wait";

struct Spelling {
  const char* typed;
  const char* name;
};

constexpr auto kOtherSpellings = std::to_array<Spelling>({
    {"-A", "account"},
    {"-a", "array"},
    {"-B", "extra-node-info"},
    {"-b", "begin"},
    {"-C", "constraint"},
    {"-c", "cpus-per-task"},
    {"-D", "chdir"},
    {"-d", "dependency"},
    {"-e", "error"},
    {"-F", "nodefile"},
    {"-G", "gpus"},
    {"-H", "hold"},
    {"-i", "input"},
    {"-J", "job-name"},
    {"-k", "no-kill"},
    {"-L", "licenses"},
    {"-M", "clusters"},
    {"-m", "distribution"},
    {"-N", "nodes"},
    {"-n", "ntasks"},
    {"-O", "overcommit"},
    {"-o", "output"},
    {"-p", "partition"},
    {"-Q", "quiet"},
    {"-q", "qos"},
    {"-S", "core-spec"},
    {"-s", "oversubscribe"},
    {"-t", "time"},
    {"-v", "verbose"},
    {"-W", "wait"},
    {"-w", "nodelist"},
    {"-x", "exclude"},
    {"--cluster", "clusters"},
    {"--tasks-per-node", "ntasks-per-node"},
    {"--tasks", "ntasks"},
    {"--workdir", "chdir"},
});

// As getopt does, it takes the start of a long name if only one option starts so.
std::string LongName(const std::string& typed) {
  const std::string flag = absl::StrReplaceAll(typed, {{"_", "-"}});
  for (const Spelling& spelling : kOtherSpellings) {
    if (flag == spelling.typed) return spelling.name;
  }
  std::string name = flag.substr(flag.starts_with("--") ? 2 : 1);
  if (!flag.starts_with("--") || IsSbatchOption(name)) return name;
  std::vector<std::string> started = SplitList(absl::StrCat(kTakeValues, " ", kSwitches));
  std::erase_if(started, [&](const std::string& full) { return !full.starts_with(name); });
  return started.size() == 1 ? started[0] : name;
}

// Quotes and backslashes work as in a shell, and # starts a comment. Nothing is expanded. A
// placeholder such as <your account> or { name } is kept as one word.
absl::StatusOr<std::vector<std::string>> SplitWords(absl::string_view line) {
  std::vector<std::string> words;
  bool between = true;
  for (size_t i = 0; i < line.size() && line[i] != '#'; ++i) {
    if (absl::ascii_isspace(line[i])) {
      between = true;
      continue;
    }
    if (std::exchange(between, false)) words.emplace_back();
    if (line[i] == '"' || line[i] == '\'') {
      const size_t close = line.find(line[i], i + 1);
      if (close == absl::string_view::npos) return Invalid("a quote is opened and never closed");
      absl::StrAppend(&words.back(), line.substr(i + 1, close - i - 1));
      i = close;
    } else if (line[i] == '<' || line[i] == '{') {
      const size_t close = std::min(line.find(line[i] == '<' ? '>' : '}', i), line.size() - 1);
      absl::StrAppend(&words.back(), line.substr(i, close + 1 - i));
      i = close;
    } else {
      if (line[i] == '\\' && i + 1 < line.size()) ++i;
      words.back() += line[i];
    }
  }
  return words;
}

absl::Status ReadLine(absl::string_view line, const std::string& place,
                      std::vector<SbatchOption>& options) {
  // Lines copied from a web page often have no-break spaces, and a dash in place of two hyphens.
  const absl::StatusOr<std::vector<std::string>> words = SplitWords(
      absl::StrReplaceAll(absl::StrCat(" ", line), {{" \u2013", " --"}, {"\u00A0", " "}}));
  RETURN_IF_ERROR(Annotate(words.status(), place));
  const size_t taken = ReadSbatchFlags(*words, place, options);
  if (taken == words->size()) return absl::OkStatus();
  const std::string& stray = (*words)[taken];
  if (Lists("hetjob packjob :", stray)) {
    return Invalid(place, ": Muster cannot run a heterogeneous job (#SBATCH ", stray,
                   "); make each part a job of its own, or give 'hosts' as a list of maps");
  }
  return Invalid(place, ": ", Quoted(stray),
                 " is not an option; write '#SBATCH --NAME=VALUE' with no space around the =, put "
                 "a value that has spaces in quotes, and start a remark with #");
}

bool IsCommand(absl::string_view line) {
  line = absl::StripLeadingAsciiWhitespace(line);
  return !line.empty() && line[0] != '#';
}

}  // namespace

std::string SbatchOption::Describe() const {
  return absl::StrCat(
      place, ": ",
      Printable(Shortened(
          absl::StrCat(name.size() == 1 ? "-" : "--", name, value.empty() ? "" : "=", value), 80)));
}

bool IsSbatchOption(const std::string& name) {
  return Lists(kTakeValues, name) || Lists(kSwitches, name);
}

size_t ReadSbatchFlags(std::span<const std::string> words, const std::string& place,
                       std::vector<SbatchOption>& options) {
  size_t i = 0;
  while (i < words.size() && words[i].size() > 1 && words[i][0] == '-') {
    const std::string& word = words[i++];
    const size_t name_end = word.starts_with("--") ? std::min(word.find('='), word.size()) : 2;
    SbatchOption& option = options.emplace_back(
        SbatchOption{.name = LongName(word.substr(0, name_end)),
                     .value = std::string(absl::StripPrefix(word.substr(name_end), "=")),
                     .place = place});
    if (name_end < word.size() || i == words.size() || Lists(kSwitches, option.name)) continue;
    // A site's plugins add options, and those may or may not take a value.
    if (IsSbatchOption(option.name) || !words[i].starts_with('-')) option.value = words[i++];
  }
  return i;
}

absl::StatusOr<SbatchLines> ReadSbatchLines(absl::string_view script, const std::string& path) {
  SbatchLines lines;
  bool past_a_command = false;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(script, '\n')) {
    ++number;
    past_a_command |= IsCommand(line);
    if (!absl::ConsumePrefix(&line, "#SBATCH")) continue;
    const std::string place = absl::StrCat(path, ":", number);
    if (past_a_command) {
      lines.first_late_line = place;
      break;
    }
    RETURN_IF_ERROR(ReadLine(line, place, lines.options));
  }
  return lines;
}

bool HasCommands(absl::string_view script) {
  const std::vector<absl::string_view> lines = absl::StrSplit(script, '\n');
  return std::ranges::any_of(lines, IsCommand);
}

}  // namespace muster
