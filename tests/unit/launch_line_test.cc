// What a pasted line fills in, and what is refused.
#include "absl/strings/str_join.h"

#include "common/job/job_spec.h"
#include "ctl/job_file/job_file.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

using testing::HasSubstr;

class LaunchLineTest : public testing::Test {
 protected:
  absl::StatusOr<JobDraft> Read(const std::string& line, const std::string& keys = "",
                                const std::vector<std::string>& arguments = {}) const {
    return ReadJobFile(folder_.Write("job.yaml", keys + "\ncommand: " + YamlQuote(line)),
                       {.arguments = arguments}, shell_);
  }

  // The keys that a line can fill, or the error.
  std::string Keys(const std::string& line, const std::string& keys = "") const {
    absl::StatusOr<JobDraft> draft = Read(line, keys);
    if (!draft.ok()) return ErrorOf(draft);
    v1::JobSpec filled;
    filled.set_host_count(draft->spec.host_count());
    *filled.mutable_hosts() = draft->spec.hosts();
    if (draft->spec.has_gpus()) *filled.mutable_gpus() = draft->spec.gpus();
    filled.set_ranks_per_host(draft->spec.ranks_per_host());
    filled.set_master_port(draft->spec.master_port());
    return ToText(filled);
  }

  std::string Warnings(const std::string& line, const std::string& keys = "") const {
    return absl::StrJoin(Read(line, keys)->warnings, "\n");
  }

  TempFolder folder_;
  Environment shell_;
};

TEST_F(LaunchLineTest, LaunchersAreKnownByTheirFirstWords) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"A='b c' env B=$(x y) /opt/bin/torchrun t.py", "torchrun torch"},
      {"# first\nnohup python3.11 -u -m torch.distributed.launch t.py", "torchrun torch"},
      {"accelerate launch t.py", "accelerate torch"},
      {"deepspeed t.py", "deepspeed torch"},
      {"swift sft --model x", "swift torch"},
      {"python -m paddle.distributed.launch t.py", "paddle paddle"},
      {"python -m mine.train", " torch"},
      {"python -W ignore t.py -m torch.distributed.run", " torch"},
      {"accelerate env", " "},
      {"bash train.sh", " "},
  };
  for (const auto& [line, expected] : cases) {
    const v1::JobSpec spec = Read(line)->spec;
    EXPECT_EQ(spec.launch().replaces() + " " + spec.launcher(), expected) << line;
  }
}

TEST_F(LaunchLineTest, EnvStaysWhereItHasFlags) {
  EXPECT_THAT(Read("CUDA_VISIBLE_DEVICES=0 env -u A python t.py")->spec.command().shell(),
              testing::EndsWith("env -u A python t.py"));
}

TEST_F(LaunchLineTest, TheJobsVariablesMayNamePaddlesScriptAndCountDeepSpeedsHosts) {
  const auto worker = [&](const std::string& script) {
    return Read("fleetrun " + script, "env: {PY: t.py, SH: t.sh}")->spec.command().shell();
  };
  for (const char* script : {"$PY", "$UNKNOWN", "$FOLDER/t.py"}) {
    EXPECT_THAT(worker(script), HasSubstr("MUSTER_PYTHON")) << script;
  }
  EXPECT_EQ(worker("$SH"), "exec $SH");
  EXPECT_EQ(worker("$FOLDER/t.sh"), "exec $FOLDER/t.sh");
  const std::string hostfile = folder_.Write("hosts", "a slots=1\nb slots=1\nc slots=1\n");
  EXPECT_EQ(
      Read("deepspeed -H " + hostfile + " --num_nodes $N t.py", "env: {N: 2}")->spec.hosts_size(),
      2);
}

TEST_F(LaunchLineTest, ALineThatNeedsItsShellStaysAsTypedAndDrawsNoWarning) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"torchrun t.py && python eval.py", "script"},
      {"nohup torchrun --node_rank 0 t.py >log 2>&1 &", "script"},
      {"cd x && accelerate launch t.py | tee log", "script"},
      {"source env.sh; export MASTER_PORT=1; deepspeed t.py", "script"},
      {"python prepare.py\ntorchrun t.py", "script"},
      {"uv run torchrun t.py", "script"},
      {"uv run --extra cuda --no-sync --env-file .env torchrun t.py", "script"},
      {"conda run -p /envs/train torchrun t.py", "script"},
      {"timeout -s INT -k 10 2h nice -n +5 torchrun t.py", "script"},
      {"bash --login -euo pipefail -c 'torchrun t.py'", "script"},
      {"env -u http_proxy torchrun t.py", "script"},
      {"python -W ignore -m torch.distributed.launch t.py", "script"},
      {"python3 -OO -Xfaulthandler -um torch.distributed.run t.py", "script"},
      {"python -mdeepspeed.launcher.runner t.py", "script"},
      {"bash -lc 'torchrun t.py'", "script"},
      {"FORCE_TORCHRUN=1 NODE_RANK=0 llamafactory-cli train x.yaml", "script"},
      {"trl sft --config x.yaml", "script"},
      {"tune run --nproc_per_node 2 full --config x", "script"},
      {"axolotl train x.yml", "script"},
      {"xtuner train x.py", "script"},
      {"mpirun -np 4 python t.py >log", "head"},
      {"/opt/mpi/bin/mpiexec python t.py", "head"},
      {"cd x && srun torchrun t.py", "head"},
  };
  for (const auto& [line, launcher] : cases) {
    const absl::StatusOr<JobDraft> draft = Read(line);
    ASSERT_TRUE(draft.ok()) << draft.status();
    EXPECT_EQ(draft->spec.launcher(), launcher) << line;
    EXPECT_EQ(draft->spec.command().shell(), line);
    EXPECT_THAT(draft->warnings, testing::IsEmpty()) << line;
  }
}

TEST_F(LaunchLineTest, ALineThatStaysAsTypedStillChoosesHostsAndGpus) {
  EXPECT_EQ(Keys("cd x && torchrun --nnodes 2 --nproc_per_node 4 t.py"), "host_count: 2");
  EXPECT_EQ(Keys("torchrun --nnodes 2 t.py; echo done", "hosts: 3"), "host_count: 3");
  EXPECT_EQ(Keys("NNODES=2 CUDA_VISIBLE_DEVICES=3 llamafactory-cli train x.yaml"),
            R"(host_count: 2 gpus { ids { ids: "3" } })");
}

TEST_F(LaunchLineTest, HostsThatCannotBeReadFromSuchALineAreNotDroppedInSilence) {
  const std::string hostfile = folder_.Write("hosts", "a slots=8\n");
  EXPECT_EQ(Keys(". env.sh; deepspeed --num_gpus 4 -H " + hostfile + " t.py"),
            R"(hosts { name: "a" slots: 4 })");
  EXPECT_EQ(Keys("deepspeed --num_gpus 1 -H " + hostfile + " a.py && deepspeed b.py"),
            R"(hosts { name: "a" })");
  EXPECT_EQ(Keys("cd x && deepspeed --hostfile inside --num_nodes 4 t.py"), "host_count: 4");
  EXPECT_THAT(Warnings("cd x && deepspeed --hostfile inside t.py"), HasSubstr("gets one host"));
  EXPECT_EQ(Warnings("cd x && deepspeed --hostfile inside t.py", "hosts: 2"), "");
  EXPECT_EQ(Warnings("cd x && deepspeed --bind_cores_to_rank t.py"), "");
}

TEST_F(LaunchLineTest, DeepSpeedsFilterMayHoldTheJobsVariables) {
  EXPECT_EQ(Keys("deepspeed --include localhost:$GPUS t.py", "env: {GPUS: '2,3'}"),
            Keys("deepspeed --include localhost:2,3 t.py"));
  EXPECT_EQ(Keys("deepspeed --include $ALL t.py", "env: {ALL: 'a:0@b:1'}"),
            Keys("deepspeed --include a:0@b:1 t.py"));
  EXPECT_THAT(Keys("deepspeed --include $ALL t.py"), HasSubstr("set it in 'env'"));
}

TEST_F(LaunchLineTest, AValueThatWouldDifferBetweenRanksDrawsAWarning) {
  for (const char* line :
       {"torchrun t.py --seed $RANDOM", "swift sft --output_dir o/$(date +%s)"}) {
    EXPECT_THAT(Warnings(line), HasSubstr("the ranks may disagree")) << line;
  }
  EXPECT_EQ(Warnings("torchrun t.py --data $(pwd)/data --mask '$$'"), "");
}

TEST_F(LaunchLineTest, ALineThatWorksOnceARankIsLeftSo) {
  for (const auto& [line, keys] :
       {std::pair("bash worker.sh", "ranks_per_host: 2"),
        std::pair("cd x && python t.py", "ranks_per_host: 2"),
        std::pair("echo torchrun t.py", "hosts: 2"),
        std::pair("cd x && torchrun --nproc_per_node 8 t.py", "ranks_per_host: 1"),
        std::pair("tune run full --config x", "ranks_per_host: 2"),
        std::pair("xtuner train x.py --launcher pytorch", "ranks_per_host: 2")}) {
    EXPECT_EQ(Read(line, keys)->spec.launcher(), "") << line;
  }
}

TEST_F(LaunchLineTest, TheHookCanBeLeftOutOfAnyJobButAScripts) {
  EXPECT_TRUE(Read("python t.py", "hook: false")->spec.no_hook());
  EXPECT_FALSE(Read("python t.py", "hook: on")->spec.no_hook());
  EXPECT_THAT(Keys("python t.py", "hook: maybe"), HasSubstr("hook: 'maybe' is not true or false"));
  for (const char* launcher : {"script", "head", "auto"}) {
    EXPECT_THAT(Keys("cd x && torchrun t.py", absl::StrCat("hook: false\nlauncher: ", launcher)),
                HasSubstr("with the hook; leave it on, or set 'launcher: host'"));
  }
}

TEST_F(LaunchLineTest, CountsHostsDevicesAndPortsFillUnsetKeys) {
  EXPECT_EQ(Keys("torchrun --nnodes=2:2 --nproc 4 --rdzv-endpoint h:8888 t.py --nnodes 9"),
            "host_count: 2 ranks_per_host: 4 master_port: 8888");
  EXPECT_EQ(Keys("accelerate launch --num_processes 16 --num_machines 2 t.py"),
            "host_count: 2 ranks_per_host: 8");
  EXPECT_EQ(Keys("CUDA_VISIBLE_DEVICES=3,1 python t.py"), R"(gpus { ids { ids: "3" ids: "1" } })");
  EXPECT_EQ(Keys("NNODES=2 NPROC_PER_NODE=4 swift sft"), "host_count: 2 ranks_per_host: 4");
  EXPECT_EQ(Keys("torchrun --nnodes $N t.py", "env: {N: 3}"), "host_count: 3");
  EXPECT_EQ(Keys("python -m paddle.distributed.launch --ips=a,b t.py"),
            R"(hosts { name: "a" } hosts { name: "b" })");
  EXPECT_EQ(Keys("deepspeed --include localhost:2 t.py"),
            R"(host_count: 1 gpus { ids { ids: "2" } })");
  folder_.Write("hf", "a slots=8\nb slots=8\nc slots=4\n");
  EXPECT_EQ(Keys("deepspeed -H hf --exclude b t.py"),
            R"(hosts { name: "a" slots: 8 } hosts { name: "c" slots: 4 })");
}

TEST_F(LaunchLineTest, TorchrunsVariablesStandForTheFlagsThatTheLineLacks) {
  EXPECT_EQ(
      Keys("PET_NNODES=2 PET_RDZV_ENDPOINT=h:8888 torchrun t.py", "env: {PET_NPROC_PER_NODE: 4}"),
      "host_count: 2 ranks_per_host: 4 master_port: 8888");
  EXPECT_EQ(Keys("PET_NNODES=2 torchrun --nnodes 3 t.py"), "host_count: 3");
  EXPECT_EQ(Keys("PET_NNODES=2 torchrun t.py", "env: {PET_NNODES: 3}"), "host_count: 2");
  EXPECT_EQ(Keys("PET_RUN_PATH=0 PET_STANDALONE=0 torchrun t.py"), "");
  EXPECT_EQ(Read("PET_MAX_RESTARTS=3 torchrun t.py")->spec.restarts(), 3);
  EXPECT_EQ(Read("PET_MODULE=1 PET_ROLE='a b' torchrun t")->spec.command().shell(),
            R"(ROLE_NAME='a b'; exec "$MUSTER_PYTHON" -u -m t)");
  EXPECT_EQ(Keys("bash t.sh", "launcher: host\nenv: {PET_NPROC_PER_NODE: 4}"), "ranks_per_host: 4");
  EXPECT_THAT(Keys("PET_NNODES=2 torchrun t.py", "hosts: 3"),
              HasSubstr("PET_NNODES=2 contradicts"));
  EXPECT_THAT(Keys("PET_NNODES=1:4 torchrun t.py"), HasSubstr("the elastic PET_NNODES=1:4"));
  EXPECT_THAT(Keys("PET_MODULE=no torchrun t.py"), HasSubstr("PET_MODULE: 'no' is not"));
  EXPECT_THAT(Read("torchrun t.py", "setup: export PET_NNODES=2")->warnings,
              testing::ElementsAre(HasSubstr("PET_NNODES in setup is ignored")));
}

TEST_F(LaunchLineTest, TheShellsTorchrunVariablesFillOnlyWhatTheJobLeavesOpen) {
  shell_ = {{"PET_NNODES", "2"}, {"PET_NPROC_PER_NODE", "4"}};
  EXPECT_EQ(Keys("torchrun t.py"), "host_count: 2 ranks_per_host: 4");
  EXPECT_THAT(Warnings("torchrun t.py"), HasSubstr("took PET_NNODES=2 from your shell"));
  EXPECT_EQ(Keys("torchrun --nproc_per_node 1 t.py", "hosts: 3"),
            "host_count: 3 ranks_per_host: 1");
  EXPECT_THAT(Warnings("torchrun --standalone t.py"),
              HasSubstr("PET_NNODES in your shell is ignored"));
  EXPECT_EQ(Keys("python t.py"), "");
  shell_["MUSTER_JOB_ID"] = "7";
  EXPECT_EQ(Keys("torchrun t.py"), "");
}

TEST_F(LaunchLineTest, SwiftIsOneProcessOnlyWhereNothingGivesACount) {
  EXPECT_EQ(Keys("swift sft --model x"), "ranks_per_host: 1");
  EXPECT_EQ(Keys("swift sft --model x", "hosts: 2"), "host_count: 2");
  EXPECT_EQ(Keys("NNODES=1 swift sft"), "host_count: 1");
  EXPECT_EQ(Keys("NPROC_PER_NODE=$count swift sft"), "");
  EXPECT_EQ(Keys("swift sft", "setup: export NPROC_PER_NODE=8"), "");
  EXPECT_EQ(Keys("swift sft", "hosts: [{name: a, ranks: 2}]"), R"(hosts { name: "a" ranks: 2 })");
  folder_.Write("sft.yaml", "ENV: {NPROC_PER_NODE: 2, CUDA_VISIBLE_DEVICES: '4,5'}");
  EXPECT_EQ(Keys("swift sft sft.yaml"), R"(gpus { ids { ids: "4" ids: "5" } } ranks_per_host: 2)");
  shell_ = {{"NPROC_PER_NODE", "4"}, {"CUDA_VISIBLE_DEVICES", "0"}};
  EXPECT_EQ(Keys("swift sft"), "ranks_per_host: 4");
}

TEST_F(LaunchLineTest, ContradictionsAreRefused) {
  EXPECT_THAT(Keys("torchrun --nnodes 2 t.py", "hosts: [a, b, c]"),
              HasSubstr("job.yaml:2: command: --nnodes 2 contradicts the job's 3 hosts"));
  EXPECT_THAT(Keys("torchrun --nproc_per_node 2 t.py", "ranks_per_host: 4"),
              HasSubstr("ranks_per_host: 4"));
  EXPECT_THAT(Keys("CUDA_VISIBLE_DEVICES=0 python t.py", "gpus: 2"), HasSubstr("gpus: 2"));
  EXPECT_THAT(Keys("torchrun --master_port 1 t.py", "master_port: 2"), HasSubstr("master_port: 2"));
  EXPECT_THAT(Keys("accelerate launch --num_processes 3 t.py", "hosts: 2"),
              HasSubstr("shared evenly"));
}

TEST_F(LaunchLineTest, WhatCannotBeHonouredIsRefusedByName) {
  for (const char* line : {"torchrun --nnodes 1:4 t.py", "torchrun --numa-binding node t.py",
                           "torchrun --made_up t.py", "deepspeed --autotuning run t.py",
                           "accelerate launch --tpu t.py", "torchrun $ARGS t.py"}) {
    EXPECT_THAT(Keys(line), HasSubstr("'launcher: script'")) << line;
    EXPECT_EQ(Keys(line, "launcher: script"), "") << line;
    EXPECT_EQ(Keys(line, "launcher: host"), "") << line;
  }
  EXPECT_THAT(Keys("torchrun --numa-binding node t.py"), HasSubstr("cannot honour --numa-binding"));
  EXPECT_THAT(Keys("torchrun --nnodes $N t.py"), HasSubstr("set the key 'hosts'"));
  EXPECT_THAT(Keys("python t.py >log 2>&1 & # bye\n", "launcher: torch"),
              HasSubstr("it ends in &"));
  EXPECT_THAT(Keys("torchrun --nnodes 2"), HasSubstr("names no script"));
}

TEST_F(LaunchLineTest, WhatIsReplacedOrRiskyDrawsAWarning) {
  EXPECT_THAT(Warnings("torchrun --node_rank 3 t.py"), HasSubstr("--node_rank 3 is replaced"));
  EXPECT_THAT(Warnings("python t.py | tee log"), HasSubstr("redirected"));
  EXPECT_THAT(Warnings("docker run image"), HasSubstr("out of Muster's reach"));
  EXPECT_THAT(Warnings("mpirun -np 4 python t.py", "launcher: torch"),
              HasSubstr("give only the command that it runs"));
  EXPECT_THAT(Read("mpirun -np 4 python t.py", "launcher: host")->warnings, testing::IsEmpty());
  EXPECT_THAT(Warnings("cd x && torchrun t.py", "launcher: torch"),
              HasSubstr("would itself run once a rank"));
  EXPECT_THAT(Warnings("export MASTER_PORT=1; python t.py"), HasSubstr("use the key master_port"));
  EXPECT_THAT(Read("python t.py", "setup: export CUDA_VISIBLE_DEVICES=0")->warnings,
              testing::ElementsAre(HasSubstr("use the key gpu_ids")));
  EXPECT_EQ(Warnings("CUDA_VISIBLE_DEVICES=0 python t.py"), "");
  EXPECT_EQ(Warnings("python t.py 'a > b &' 2>&1"), "");
}

TEST_F(LaunchLineTest, TheScriptsArgumentsStayAsTyped) {
  EXPECT_EQ(
      Read("deepspeed t.py \\\n --x \"$A b\" | tee log # done", "", {"it's"})
          ->spec.command()
          .shell(),
      R"(exec "$MUSTER_PYTHON" -u t.py --local_rank=$LOCAL_RANK --x "$A b" 'it'\''s' | tee log # done)");
  // As YAML folds a line that ends in a backslash.
  EXPECT_EQ(Read(R"(python t.py \ --x 'a \ b')")->spec.command().shell(),
            R"(python t.py   --x 'a \ b')");
}

TEST_F(LaunchLineTest, ACommentAmongFoldedLinesIsRefused) {
  EXPECT_THAT(Keys(R"(torchrun t.py \ # --bf16 \ --lr 1)"),
              HasSubstr("the comment '# --bf16' would hide the lines after it"));
  EXPECT_EQ(Keys(R"(torchrun t.py \ # --bf16)"), "");
}

TEST_F(LaunchLineTest, ArgumentsGoToThePartThatAsksForThem) {
  const JobDraft asked = *Read(R"(python t.py "$@" && echo done)", "", {"--x"});
  EXPECT_EQ(asked.spec.command().shell(), R"(python t.py --x "$@" && echo done)");
  EXPECT_THAT(asked.warnings, testing::IsEmpty());
  const std::string inner = R"(cd a && bash -c 'python t.py "$@"' _)";
  EXPECT_EQ(Read(inner, "", {"a b"})->spec.command().shell(), inner + " 'a b'");
  EXPECT_THAT(Read("cd a && python t.py", "", {"--x"})->warnings, testing::IsEmpty());
  EXPECT_THAT(Read("python t.py && echo done", "", {"--x"})->warnings,
              testing::ElementsAre(HasSubstr("go to the last of the command's several parts")));
}

TEST_F(LaunchLineTest, ACountBeforeAScriptIsForTheLauncherInIt) {
  folder_.Write("launch.sh", "torchrun --nproc_per_node $NPROC_PER_NODE t.py");
  folder_.Write("worker.sh", "python t.py");
  const v1::JobSpec spec = Read("NPROC_PER_NODE=8 bash launch.sh")->spec;
  EXPECT_EQ(spec.launcher(), "script");
  EXPECT_EQ(spec.ranks_per_host(), 8);
  EXPECT_EQ(Read("NPROC_PER_NODE=8 bash worker.sh")->spec.launcher(), "");
  EXPECT_THAT(Warnings("bash launch.sh", "ranks_per_host: 8"), HasSubstr("launcher: script"));
}

TEST_F(LaunchLineTest, ASpaceAfterAClosingBackslashIsNamed) {
  for (const char* after : {" ", "\t", "   ", "\u00A0", " # the rate"}) {
    for (const char* program : {"python", "torchrun"}) {
      EXPECT_THAT(Keys(absl::StrCat(program, " t.py \\\n  --lr 1 \\", after, "\n  --x 2\n")),
                  HasSubstr(R"(command: there is a space after the backslash in '--lr 1 \')"));
    }
  }
  EXPECT_THAT(Keys("A=1 \\ \nswift sft"), HasSubstr("a space after the backslash"));
  EXPECT_THAT(Keys("python t.py --lr 1\\ \n--x 2"), HasSubstr("a space after the backslash"));
  for (const std::string key : {"setup", "precheck", "notify"}) {
    EXPECT_THAT(Keys("true", key + ": |\n  pip install \\ \n    numpy"),
                HasSubstr("job.yaml:1: " + key + ": there is a space after the backslash"));
  }
}

TEST_F(LaunchLineTest, ASpaceAfterABackslashThatEndsNoLineIsAccepted) {
  for (const char* line :
       {"python t.py \\ \n", "echo 'a \\ \n b'", "IFS=\\ \necho", "echo a\\ b\n ls",
        "echo \\\\ \n ls", "# a \\ \nls", "cat <<'END'\na \\ \n b\nEND"}) {
    EXPECT_EQ(Keys(line), "") << line;
  }
}

TEST(DemandTest, SlotsGiveRanksAndGpusOnlyWhereTheJobIsSilent) {
  const auto demand = [](const std::string& keys, size_t installed) {
    const Demand found =
        DemandOn(FromText<v1::JobSpec>("hosts { slots: 4 } " + keys), 0, installed);
    return absl::StrCat(found.workers, " on ", found.gpus);
  };
  EXPECT_EQ(demand("", 8), "4 on 4");
  EXPECT_EQ(demand("", 0), "4 on 0");
  EXPECT_EQ(demand("gpus { count: 2 }", 8), "2 on 2");
  EXPECT_EQ(demand("gpus {}", 8), "4 on 8");
  EXPECT_EQ(demand("ranks_per_host: 2", 8), "2 on 4");
}

}  // namespace
}  // namespace muster
