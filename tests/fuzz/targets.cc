#include "tests/fuzz/targets.h"

#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/hook/job_request.h"
#include "agent/keeper/insight/stack_dumps.h"
#include "agent/keeper/output/tail.h"
#include "agent/keeper/script/launch_request.h"
#include "agent/keeper/stand_ins/pdsh_arguments.h"
#include "agent/keeper/stand_ins/scontrol.h"
#include "agent/keeper/stand_ins/ssh_arguments.h"
#include "agent/keeper/stand_ins/step_layout.h"
#include "common/base/address.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/input/text_file.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "common/job/log_record.h"
#include "common/os/fd.h"
#include "common/os/signals.h"
#include "common/stream/reliable_stream.h"
#include "common/trust/token.h"
#include "controller/blame/finding.h"
#include "ctl/hosts/hostfile.h"
#include "ctl/job_file/job_file.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/launchers/resolve.h"
#include "ctl/logs/line_formatter.h"
#include "ctl/logs/show_logs.h"

namespace muster {
namespace {

void Require(bool holds, absl::string_view what) {
  if (holds) return;
  std::cerr << "this does not hold: " << what << '\n';
  std::abort();
}

template <typename Result>
bool Accepted(const absl::StatusOr<Result>& result) {
  const absl::string_view message = result.status().message();
  Require(result.ok() || (!message.empty() && message.size() < 2000), "an error is short");
  return result.ok();
}

// The controller would refuse text that is not UTF-8, with no word of where it is.
void RequireSendable(const v1::JobSpec& spec) {
  Require(v1::JobSpec().ParseFromString(spec.SerializeAsString()), "an accepted job can be sent");
}

void JobFile(absl::string_view input) {
  const Fd file = MakeMemoryFile(input).value_or(Fd());
  const absl::StatusOr<JobDraft> draft = ReadJobFile(absl::StrCat("/proc/self/fd/", file.get()),
                                                     {.arguments = {"a b"}}, {{"SET", "1"}});
  if (Accepted(draft)) RequireSendable(draft->spec);
}

// The first line makes any input a script, unless it is a job file.
void Script(absl::string_view input) { JobFile(absl::StrCat("#!/bin/bash\n", input)); }

void Hostfile(absl::string_view input) {
  const absl::StatusOr<std::string> text = DecodeText(input, "hosts");
  if (!Accepted(text)) return;
  Require(ValidUtf8Length(*text) == text->size(), "decoded text is UTF-8");
  const auto hosts = ParseHostfile(*text, "hosts");
  if (!Accepted(hosts)) return;
  v1::JobSpec spec;
  for (const v1::HostRequest& host : ToRequests(*hosts)) *spec.add_hosts() = host;
  Require(!hosts->empty() && CheckHosts(spec).ok(), "a hostfile's hosts are fit for a job");
}

void PastedLine(absl::string_view input) {
  Require(ParseLaunchLine(input).arguments_end <= input.size(), "arguments go within the line");
  Require(CheckContinuedLines(input).ok() || absl::StrContains(input, '\\'),
          "only a backslash can break a continued line");
  Require(MendFoldedLines(input).size() <= input.size(), "mending only removes");
  if (!absl::StrContains(input, '\0')) {
    const LaunchLine quoted = ParseLaunchLine("echo " + ShellQuote(input));
    Require(quoted.words.size() == 2 && quoted.words[1].text == input, "a quoted word reads back");
  }
  JobDraft draft{.folder = "/nonexistent"};
  draft.spec.mutable_command()->set_shell(std::string(input));
  if (!CheckCommand(draft.spec.command()).ok() || !ResolveLaunch(draft).ok()) return;
  FillDefaults(draft.spec);
  if (CheckJobSpec(draft.spec).ok()) RequireSendable(draft.spec);
}

void Ranges(absl::string_view input) {
  if (const auto hosts = ExpandHosts(input); Accepted(hosts)) {
    Require(hosts->size() <= kMaxHosts, "the limit on hosts");
    Require(ExpandHosts(absl::StrJoin(*hosts, ",")) == hosts, "names stand for themselves");
    Require(ExpandHosts(CompressHosts(*hosts)) == hosts, "a compressed list reads back");
  }
  if (const auto ranks = ParseRankRanges(std::string(input)); Accepted(ranks)) {
    for (const auto& [first, last] : *ranks) Require(first <= last, "a range rises");
  }
  if (const auto duration = ParseDuration(input); Accepted(duration)) {
    Require(*duration >= absl::ZeroDuration() && *duration <= kLongestDuration, "a sane duration");
  }
  if (const auto signal = ParseSignal(input); Accepted(signal)) {
    Require(IsSignal(*signal), "a signal");
  }
  if (const auto endpoint = ParseEndpoint(input, 1); Accepted(endpoint)) {
    const auto again = ParseEndpoint(endpoint->ToString(), 2);
    Require(again.ok() && again->ToString() == endpoint->ToString(), "an address reads back");
  }
  Accepted(ParseSize(input));
}

// Chance never hits on a checksum, so the input is also put inside, and between, sound records.
void LogFormat(absl::string_view input) {
  const absl::string_view data = input.substr(0, kMaxRecordData);
  std::string sound;
  AppendRecord({.source = 7, .sequence = 1, .data = data}, sound);
  Require(RecordScanner(sound).Next().value_or(LogRecord()).data == data &&
              LastRecord(sound).value_or(LogRecord()).data == data,
          "a record reads back from either end");

  // With room after it, so that no false header is left waiting for its data.
  const std::string log = absl::StrCat(input, sound, std::string(kMaxRecordSize, '\0'));
  const LineOptions options{.timestamps = input.size() % 2 == 0, .terminal = input.size() % 3 == 0};
  LineFormatter formatter("> ", options);
  std::string shown;
  bool found = false;
  RecordScanner scanner(log);
  while (const std::optional<LogRecord> record = scanner.Next()) {
    const absl::string_view so_far(log.data(), scanner.offset());
    Require(LastRecord(so_far).value_or(LogRecord()).data == record->data, "both ways agree");
    found = record->source == 7 && record->data == data;
    v1::LogChunk chunk;
    chunk.set_stream(record->stream);
    chunk.set_unix_nanos(record->unix_nanos);
    chunk.set_data(std::string(record->data));
    formatter.Add(chunk, shown);
  }
  formatter.Finish(shown);
  Require(found, "damage costs no later record");
  Require(options.terminal || shown.empty() || shown.back() == '\n', "lines end");
  LastRecord(input);
}

// Any user's job can make the controller read this.
void LastOutput(absl::string_view input) {
  v1::RankReport rank;
  rank.mutable_exit()->set_last_output(Condense(input));
  for (const int signal : {0, SIGABRT}) {
    rank.mutable_exit()->set_signal(signal);
    const Finding finding = Diagnose(rank, "/work");
    const std::string shown = finding.what + finding.excerpt;
    Require(Printable(shown) == shown, "a verdict is printable");
    rank.mutable_exit()->set_recorded_error(std::string(input));
  }
  v1::RankView view;
  view.set_last_output(std::string(input));
  DiagnoseLiving(view, "~");
}

void Tokens(absl::string_view input) {
  const absl::StatusOr<Token> token = ParseToken(input);
  if (!Accepted(token)) return;
  const absl::StatusOr<Token> again = ParseToken(FormatToken(*token));
  Require(again.ok() && again->secret == token->secret && again->ca_pem == token->ca_pem,
          "a token reads back");
}

// Each line is one argument.
void StandInArguments(absl::string_view input) {
  const Words words = absl::StrSplit(input, '\n');
  const JobView job{.hosts = {{"a", "10.0.0.1"}, {"b", "10.0.0.2"}, {"c", "10.0.0.3"}}};
  if (const auto ssh = ParseSshArguments(words); Accepted(ssh)) Accepted(job.Require(ssh->host));
  Accepted(ParsePdshArguments(words));
  // With a slash, scontrol would read one of this machine's files.
  if (!absl::StrContains(input, '/')) Accepted(AnswerScontrol(job, words));
  const absl::StatusOr<SrunArguments> srun = ParseSrunArguments(words);
  if (!Accepted(srun)) return;
  ExpandFilePattern(srun->output, {{"SLURM_PROCID", "1"}});
  const absl::StatusOr<StepLayout> layout = LayOutStep(job, *srun, {}, {});
  if (!Accepted(layout)) return;
  uint32_t tasks = 0;
  for (const StepLayout::Share& share : layout->shares) {
    Require(share.host < 3 && share.tasks > 0 && share.first_task == tasks, "tasks are in order");
    tasks += share.tasks;
  }
  Require(tasks > 0 && (srun->tasks == 0 || tasks == srun->tasks), "a step has all its tasks");
}

// Each line is one packet.
void SessionPackets(absl::string_view input) {
  ReliableStream stream;
  stream.Send("a message that awaits its acknowledgement");
  for (const absl::string_view packet : absl::StrSplit(input, '\n')) {
    if (!stream.Receive(std::string(packet)).ok()) continue;
    while (const std::optional<std::string> message = stream.TakeMessage()) {
      Require(message->size() < input.size(), "a message is made of what was received");
    }
    Require(stream.TakePackets().size() <= 1, "a packet is answered at most once");
  }
}

// Any user's job can make a keeper that runs as root read this.
void JobSocketRequest(absl::string_view input) {
  const absl::StatusOr<v1::JobRequest> request = ParseJobRequest(std::string(input));
  if (!Accepted(request)) return;
  const v1::LaunchWish& wish = request->want();
  const std::string shown =
      absl::StrCat(request->warning(), " ", request->failure(), " ", wish.launcher(), " ",
                   wish.program(), " ", wish.master_addr());
  Require(Printable(shown) == shown && shown.size() < 4000,
          "a request's texts are fit for a status");
  Require(v1::LaunchWish().ParseFromString(wish.SerializeAsString()), "a wish can be sent");
  const v1::Insight& insight = request->insight();
  Require(insight.ByteSizeLong() < size_t{1} << 20, "an insight is bounded");
  Require(v1::Insight().ParseFromString(insight.SerializeAsString()), "an insight can be sent");
  v1::RankView view;
  AddDumpedFrames(insight.stack(), 10, view);
  Require(view.frames_size() <= 10, "a stack is bounded");
  Require(RanksOf(request->start(), {}).ranks_size() == request->start().ranks_size(),
          "no rank is lost");
  InheritanceOf(request->start(), {}, {}, {}, /*are_tasks=*/false);
}

constexpr auto kTargets = std::to_array<FuzzTarget>({
    {"job_file", JobFile},
    {"script", Script},
    {"hostfile", Hostfile},
    {"launch_line", PastedLine},
    {"ranges", Ranges},
    {"log_format", LogFormat},
    {"last_output", LastOutput},
    {"token", Tokens},
    {"job_socket", JobSocketRequest},
    {"stand_in_arguments", StandInArguments},
    {"session_packets", SessionPackets},
});

}  // namespace

std::span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace muster
