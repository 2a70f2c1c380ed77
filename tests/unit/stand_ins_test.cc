#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_split.h"

#include "agent/keeper/stand_ins/carried_variables.h"
#include "agent/keeper/stand_ins/mpirun.h"
#include "agent/keeper/stand_ins/pdsh_arguments.h"
#include "agent/keeper/stand_ins/scontrol.h"
#include "agent/keeper/stand_ins/ssh_arguments.h"
#include "agent/keeper/stand_ins/step_layout.h"
#include "common/base/status.h"
#include "common/job/cluster_variables.h"
#include "common/job/host_ranges.h"
#include "common/stream/line_buffer.h"
#include "common/stream/reliable_stream.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Pair;

Words Split(absl::string_view line) { return absl::StrSplit(line, ' ', absl::SkipEmpty()); }

JobView ThreeHosts(Environment env = {}) {
  return {.env = std::move(env),
          .hosts = {{"gpu1.lab", "10.0.0.9"}, {"gpu2", "10.0.0.10"}, {"gpu3", "10.0.0.14", "box"}},
          .ranks_per_host = 8,
          .hook = "/tmp/hook-a"};
}

// Carries what `from` has to say, and loses or repeats each packet with the chance `fault`.
void Carry(ReliableStream& from, ReliableStream& to, std::mt19937& random, double fault) {
  std::bernoulli_distribution happens(fault);
  for (const std::string& packet : from.TakePackets()) {
    if (happens(random)) continue;
    ASSERT_TRUE(to.Receive(packet).ok());
    if (happens(random)) {
      ASSERT_TRUE(to.Receive(packet).ok());
    }
  }
}

TEST(ReliableStream, DeliversEachMessageOnceAndInOrderWhateverIsLost) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    ReliableStream sender;
    ReliableStream receiver;
    Words sent;
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      sender.Send(sent.emplace_back(random() % (letter == 'm' ? 900000 : 50000), letter));
    }
    Words received;
    for (int round = 0; round < 2000 && !sender.all_acknowledged(); ++round) {
      if (round % 3 == 0) sender.Ping();
      if (round % 4 == 0) receiver.Ping();
      Carry(sender, receiver, random, 0.3);
      Carry(receiver, sender, random, 0.3);
      while (std::optional<std::string> message = receiver.TakeMessage()) {
        received.push_back(*message);
      }
    }
    EXPECT_TRUE(received == sent && sender.all_acknowledged()) << "seed " << seed;
  }
}

TEST(ReliableStream, SendsASilentPeerOneWindowAndThenOnlyPings) {
  ReliableStream stream;
  stream.Send(std::string(4 * ReliableStream::kWindow, 'x'));
  size_t bytes = 0;
  for (int second = 0; second < 60; ++second) {
    stream.Ping();
    for (const std::string& packet : stream.TakePackets()) bytes += packet.size();
  }
  EXPECT_NEAR(bytes, ReliableStream::kWindow, 1000);
  EXPECT_FALSE(stream.has_room());
}

TEST(JobView, KnowsAHostByEachOfItsNames) {
  const JobView job = ThreeHosts();
  for (const char* name : {"gpu1.lab", "gpu1", "GPU1", "10.0.0.9", "localhost"}) {
    EXPECT_EQ(job.Find(name), 0) << name;
  }
  EXPECT_EQ(job.Find("gpu2.lab"), 1);
  EXPECT_EQ(job.Find("box"), 2);
  for (const char* name : {"", "gpu", "gpu1.other", "10", "10.0.0.1"}) {
    EXPECT_EQ(job.Find(name), std::nullopt) << name;
  }
}

TEST(CompressHosts, KeepsOrderAndWidths) {
  EXPECT_EQ(CompressHosts(Split("a gpu01 gpu02 gpu03 gpu07 b")), "a,gpu[01-03,07],b");
  EXPECT_EQ(CompressHosts(Split("n9 n10 n8 n08 m1")), "n[9-10,8,08],m1");
  EXPECT_EQ(CompressHosts(Split("10.0.0.1 10.0.0.2")), "10.0.0.1,10.0.0.2");
}

TEST(Scontrol, AnswersAboutHosts) {
  const auto answer = [](const char* line) {
    const absl::StatusOr<std::string> text = AnswerScontrol(ThreeHosts(), Split(line));
    return text.value_or(std::string(text.status().message()));
  };
  EXPECT_EQ(answer("show hostnames"), "gpu1.lab\ngpu2\ngpu3\n");
  EXPECT_EQ(answer("show hostname n[09-10],x"), "n09\nn10\nx\n");
  EXPECT_EQ(answer("show hostlistsorted n10,n9,n8"), "n[8-10]\n");
  EXPECT_THAT(answer("show node=gpu2"), HasSubstr("NodeAddr=10.0.0.10 "));
  EXPECT_THAT(answer("requeue 7"), HasSubstr("does not support 'requeue'"));
  EXPECT_THAT(answer("show partition"), HasSubstr("does not support 'show partition'"));
}

TEST(SshArguments, TakesFlagsOnBothSidesOfTheHost) {
  const auto ssh = ParseSshArguments(Split("-tt -oConnectTimeout=5 me@gpu2 -fp 22 ls -l /"));
  ASSERT_TRUE(ssh.ok() && ssh->refusal.ok());
  EXPECT_EQ(ssh->user + " " + ssh->host + " " + ssh->command, "me gpu2 ls -l /");
  EXPECT_TRUE(ssh->in_background && ssh->without_input);
}

TEST(SshArguments, KnowsTheHostOfALineThatItRefuses) {
  for (const auto& [line, name] : {std::pair("-L 1:a:2 far", "'-L'"),
                                   std::pair("far -o ProxyJump=x true", "'-o ProxyJump'")}) {
    const auto ssh = ParseSshArguments(Split(line));
    ASSERT_TRUE(ssh.ok());
    EXPECT_EQ(ssh->host, "far");
    EXPECT_THAT(std::string(ssh->refusal.message()), HasSubstr(name));
  }
}

TEST(PdshArguments, ReadsTargetsAndFillsInTheCommand) {
  const auto pdsh = ParsePdshArguments(Split("-Sf4 -w ssh:me@n[1,3],-n3 -x ^bad date -u"));
  ASSERT_TRUE(pdsh.ok());
  EXPECT_THAT(pdsh->targets, ElementsAre("n[1,3]"));
  EXPECT_THAT(pdsh->excluded, ElementsAre("n3", "^bad"));
  EXPECT_THAT(pdsh->users, ElementsAre("me"));
  EXPECT_EQ(pdsh->command, "date -u");
  EXPECT_EQ(ExpandPdshCommand("%h %u %n %%n %s", "n1", "me", 2), "n1 me 2 %n %s");
}

// Returns "HOST:TASKS ..." with " as ranks" where they are, or the error.
std::string Step(const char* line, const Environment& env = {},
                 const std::vector<uint32_t>& wanted = {}) {
  const absl::StatusOr<std::string> text = [&]() -> absl::StatusOr<std::string> {
    const JobView job = ThreeHosts(env);
    ASSIGN_OR_RETURN(const SrunArguments srun, ParseSrunArguments(Split(line)));
    ASSIGN_OR_RETURN(const StepLayout layout, LayOutStep(job, srun, wanted, {}));
    std::string shares;
    for (const StepLayout::Share& share : layout.shares) {
      absl::StrAppend(&shares, shares.empty() ? "" : " ", share.host, ":", share.tasks);
    }
    return shares + (TasksAreRanks(job, layout, srun.command) ? " as ranks" : "");
  }();
  return text.value_or(std::string(text.status().message()));
}

TEST(Srun, LaysOutTasks) {
  const Environment four_each = {{"SLURM_NTASKS_PER_NODE", "4"}, {"SLURM_NTASKS", "12"}};
  EXPECT_EQ(Step("hostname"), "0:1 1:1 2:1");
  EXPECT_EQ(Step("hostname", four_each), "0:4 1:4 2:4 as ranks");
  EXPECT_EQ(Step("-n1 hostname", four_each), "0:1");
  EXPECT_EQ(Step("-n 8 x"), "0:3 1:3 2:2");
  EXPECT_EQ(Step("-N2 -r1 --ntasks-per-node=2 x"), "1:2 2:2");
  EXPECT_EQ(Step("--nodes=1 --ntasks=1 x", four_each, {2}), "2:1");
  EXPECT_EQ(Step("-N2 x", {}, {2}), "0:1 2:1");
  EXPECT_EQ(Step("-N 2-8 x"), "0:1 1:1 2:1");
}

TEST(Srun, MakesRanksOfWorkersButNotOfLaunchers) {
  EXPECT_EQ(Step("env A=1 /v/bin/python3 t.py --deepspeed ds.json"), "0:1 1:1 2:1 as ranks");
  EXPECT_EQ(Step("python t.py --strategy deepspeed"), "0:1 1:1 2:1 as ranks");
  EXPECT_EQ(Step("python -m own.train --mode tune"), "0:1 1:1 2:1 as ranks");
  EXPECT_EQ(Step("python -m torch.distributed.run t.py"), "0:1 1:1 2:1");
  EXPECT_EQ(Step("./env/bin/torchrun t.py"), "0:1 1:1 2:1");
  EXPECT_EQ(Step("-N2 python t.py"), "0:1 1:1");
}

TEST(Srun, RefusesByName) {
  EXPECT_EQ(Step("--cpu_bind=v --mpi pmix -K --exclusive --unbuf x"), "0:1 1:1 2:1");
  EXPECT_THAT(Step("--container-image=x y"), HasSubstr("the flag '--container-image'"));
  EXPECT_THAT(Step("-lZ y"), HasSubstr("the flag '-Z'"));
  EXPECT_THAT(Step("-m cyclic y"), HasSubstr("--distribution: "));
  EXPECT_THAT(Step("-N"), HasSubstr("--nodes needs a value"));
  EXPECT_THAT(Step("-N4 x"), HasSubstr("needs 4 hosts, but only 3"));
  EXPECT_THAT(Step("-n32 --ntasks-per-node 8 x"), HasSubstr("32 tasks do not fit on 3 hosts"));
}

TEST(Srun, FillsInFileNames) {
  const Environment task = {{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "3"}, {"SLURM_STEP_ID", "0"}};
  EXPECT_EQ(ExpandFilePattern("%J-%3t-%%-%q%", task), "7.0-003-%-%q%");
}

TEST(CarriedVariables, AreTheScriptsChangesOnTopOfTheOtherHostsOwn) {
  const Environment start = {{"MUSTER_GPU_VARIABLE", "GPUS"}, {"GPUS", "0,1"}, {"IFNAME", "eth0"},
                             {"MUSTER_HOST", "gpu1"},         {"GONE", "1"},   {"PATH", "/bin"}};
  Environment script = start;
  script.erase("GONE");
  script["PATH"] = "/venv:/tmp/hook-a/bin";
  script["GPUS"] = script["MUSTER_HOST"] = "changed";
  script["MASTER_ADDR"] = "gpu2";
  v1::SessionCommand command;
  command.set_hook("/tmp/hook-a");
  *command.mutable_changes() = ChangesBetween(ThreeHosts(), start, script);
  const Environment there = SharedVariables({{"MUSTER_HOOK", "/tmp/hook-b"},
                                             {"MUSTER_GPU_VARIABLE", "GPUS"},
                                             {"GPUS", "4,5"},
                                             {"IFNAME", "ib0"},
                                             {"GONE", "1"}},
                                            command);
  EXPECT_THAT(there, IsSupersetOf({Pair("PATH", "/venv:/tmp/hook-b/bin"), Pair("GPUS", "4,5"),
                                   Pair("IFNAME", "ib0"), Pair("MASTER_ADDR", "10.0.0.10")}));
  EXPECT_FALSE(there.contains("GONE") || there.contains("MUSTER_HOST"));

  command.add_tasks();
  command.add_tasks();
  command.mutable_step()->set_gpus_per_task(1);
  EXPECT_THAT(TaskVariables(there, command, 1), ElementsAre(Pair("GPUS", "5")));
}

TEST(LineBuffer, LabelsWholeLines) {
  LineBuffer lines("a: ");
  EXPECT_EQ(lines.Add("one\ntw"), "a: one\n");
  EXPECT_EQ(lines.Add("o\n1%\r2"), "a: two\na: 1%\r");
  EXPECT_EQ(lines.Finish(), "2\n");
}

TEST(Mpirun, FindsTheNetworkThatHoldsAllHosts) {
  EXPECT_EQ(NetworkOfHosts(ThreeHosts()), "10.0.0.8/29");
  EXPECT_EQ(NetworkOfHosts({.hosts = {{"a", "10.0.0.1"}, {"b", "192.168.0.1"}}}), "");
  EXPECT_EQ(NetworkOfHosts({.hosts = {{"a", "127.0.0.1"}, {"b", "127.0.0.1"}}}), "");
}

TEST(SlurmVariables, DescribeTheJobAndLeaveItsOwnAlone) {
  v1::Assignment assignment;
  assignment.set_host_count(2);
  assignment.add_peers()->set_name("n1");
  assignment.add_peers()->set_name("n2");
  assignment.mutable_spec()->mutable_launch()->set_tasks_per_host(4);
  AddVariable(*assignment.mutable_spec()->mutable_env(), "SLURM_JOB_NAME", "mine");
  for (const bool as_task : {false, true}) {
    Variables added;
    AddSlurmVariables(assignment, as_task, added);
    Environment env;
    Apply(added, env);
    EXPECT_EQ(env["SLURM_JOB_NODELIST"], "n[1-2]");
    EXPECT_EQ(env["SLURM_NTASKS"], as_task ? "2" : "8");
    EXPECT_EQ(env["SLURM_TASKS_PER_NODE"], as_task ? "1(x2)" : "4(x2)");
    EXPECT_FALSE(env.contains("SLURM_JOB_NAME"));
  }
}

}  // namespace
}  // namespace muster
