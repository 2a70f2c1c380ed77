// A script in place of a job file: its command, its launcher, and its #SBATCH lines.
#include <csignal>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "common/job/job_spec.h"
#include "ctl/job_file/job_file.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

using testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

class ScriptTest : public testing::Test {
 protected:
  absl::StatusOr<JobDraft> Read(const std::string& text, const std::vector<std::string>& sets = {},
                                const std::string& name = "train.sh") const {
    return ReadJobFile(folder_.Write(name, text), {.sets = sets}, shell_);
  }

  std::string Short(const std::string& text) const {
    return absl::StrReplaceAll(text, {{folder_.path() + "/", ""}});
  }

  // The job's counts, or the error.
  std::string Counts(const absl::StatusOr<JobDraft>& draft) const {
    if (!draft.ok()) return Short(ErrorOf(draft));
    const v1::JobSpec& spec = draft->spec;
    std::string text = absl::StrCat("hosts=", HostCount(spec));
    for (const v1::HostRequest& host : spec.hosts()) absl::StrAppend(&text, ",", host.name());
    if (spec.gpus().has_count()) absl::StrAppend(&text, " gpus=", spec.gpus().count());
    if (const uint32_t tasks = spec.launch().tasks_per_host()) {
      absl::StrAppend(&text, " tasks=", tasks);
    }
    if (spec.ranks_per_host() > 0) absl::StrAppend(&text, " ranks=", spec.ranks_per_host());
    return text;
  }

  absl::StatusOr<JobDraft> Batch(const std::string& options,
                                 const std::vector<std::string>& sets = {}) const {
    return Read("#!/bin/bash\n#SBATCH " + options + "\nsrun python t.py\n", sets);
  }

  static std::string Variables(const google::protobuf::RepeatedPtrField<v1::Variable>& variables) {
    return absl::StrJoin(variables, " ", [](std::string* out, const v1::Variable& variable) {
      absl::StrAppend(out, variable.name(), variable.secret() ? ":" : "=", variable.value());
    });
  }

  TempFolder folder_;
  Environment shell_;
};

TEST_F(ScriptTest, AScriptIsKnownByItsEndingOrItsFirstLines) {
  for (const auto& [name, text] : Cases{{"a.sh", "true"},
                                        {"a.SLURM", "true"},
                                        {"a", "#! /usr/bin/env bash\ntrue"},
                                        {"a.txt", "#SBATCH -N 1\ntrue"}}) {
    EXPECT_EQ(Short(CommandText(Read(text, {}, name)->spec.command())), "bash " + name);
  }
  for (const char* name : {"job.sh", "job.yaml", "job"}) {
    const JobDraft draft = *Read("#!/bin/bash\n#SBATCH -N 2\ncommand: x", {}, name);
    EXPECT_EQ(draft.spec.command().shell() + " " + Counts(draft), "x hosts=1");
  }
  EXPECT_THAT(ErrorOf(Read("#!/bin/bash\n\n")), HasSubstr("the script has no command to run"));
  EXPECT_THAT(ErrorOf(Read("true", {"command=x"})), HasSubstr("put its arguments after --"));
}

TEST_F(ScriptTest, TheFirstLineGivesTheShellAndItsFlags) {
  for (const auto& [line, words] : Cases{{"#!/bin/bash -ex", "bash -ex"},
                                         {"#!/bin/sh -l # login", "bash -l"},
                                         {"#!/usr/bin/env -S bash -o pipefail", "bash -o pipefail"},
                                         {"#!/bin/bash -", "bash"},
                                         {"#!/bin/zsh", "/bin/zsh"}}) {
    EXPECT_EQ(Short(CommandText(Read(line + "\ntrue")->spec.command())), words + " train.sh");
  }
}

TEST_F(ScriptTest, AScriptThatReachesOtherHostsRunsOnce) {
  for (const char* text :
       {"#SBATCH -p gpu\npython t.py", "cd x && LC_ALL=C /opt/bin/mpirun -np 2 t",
        "a=$(srun hostname)", "if true; then exec srun \\\n t; fi", "RUN=\"srun -N 2\"\n$RUN t",
        "c='mpiexec t'; eval $c", "run=(srun -l)\n\"${run[@]}\" t", "pdsh -w a,b t",
        "for h in a b\ndo\n ssh $h t &\ndone", "go() {\n ssh $1 t\n}\nwhile read h; do go $h; done",
        "ssh b \"cd x;torchrun t.py\"", "C='accelerate launch t.py'\nssh b $C",
        "cat hosts | xargs -I{} ssh {} t", "cat <<END\nit's\nEND\nsrun t",
        "(( n = 1 << 4 ))\nsrun t"}) {
    EXPECT_EQ(Read(text)->spec.launcher(), "head") << text;
  }
  for (const char* text :
       {"torchrun t.py # not srun t", "echo srun t", "cat <<-'END'\nsrun t\n\tEND\ntrue",
        "ssh store mkdir out\nfor i in 1 2; do t; done", "mpirun --version", "command -v srun",
        "case $1 in\n srun) t;;\nesac", "# SBATCH -N 2\n##SBATCH -N 2\ntrue", "X='srun t'\necho $X",
        "a='$a $a'\n$a"}) {
    EXPECT_EQ(Read(text)->spec.launcher(), "script") << text;
  }
  EXPECT_EQ(Read("srun t", {"launcher=script"})->spec.launcher(), "script");
}

TEST_F(ScriptTest, AScriptGetsTheShellsVariablesThatItReads) {
  shell_ = {{"LR", "1"},    {"DATA", "d"}, {"OTHER", "2"},
            {"HOME", "/h"}, {"RANK", "3"}, {"PATH", "/p"}};
  EXPECT_EQ(Variables(Read("t ${LR:-2} $DATA/x $HOME $RANK OTHER")->spec.inherited_env()),
            "PATH=/p DATA:d LR:1");
}

TEST_F(ScriptTest, SbatchCountsFillTheKeysInEverySpelling) {
  for (const auto& [options, counts] : Cases{
           {"-N2 -n 8", "hosts=2 tasks=4 ranks=4"},
           {"--nodes 2 --ntasks-per-node=1 --gres=gpu:8 # why", "hosts=2 gpus=8 tasks=1"},
           {"--nodes=2-4 --tasks-per-node '2' --gpus-per-task=2", "hosts=2 gpus=4 tasks=2 ranks=2"},
           {"-N 9\n\n# again\n#SBATCH\t-N 2 -G a100:8", "hosts=2 gpus=4"},
           {"--ntasks=16 --ntasks-per-n=8", "hosts=2 tasks=8 ranks=8"},
           {"--gpus=16 --gpus-per-node=h100:8", "hosts=2 gpus=8"},
           {"--gres=tmp:1G,gpu:a100:2 --ntasks-per-gpu=1", "hosts=1 gpus=2 tasks=2 ranks=2"},
           {"--gpus=1 --gres=gpumem:20g", "hosts=1 gpus=1"},
           {"--gres=gres:gpu:4", "hosts=1 gpus=4"},
           {"--gres=gres/gpu=4", "hosts=1 gpus=4"},
           {"--gres gpu", "hosts=1 gpus=1"},
           {"--gres=gpu:v100", "hosts=1 gpus=1"},
           {"-w g[1-2],g1", "hosts=2,g1,g2"},
           {"\u2013nodes=2\u00A0--exclusive", "hosts=2"}}) {
    EXPECT_EQ(Counts(Batch(options)), counts) << options;
  }
  EXPECT_EQ(Counts(Read("#SBATCH -n 32 --gres=gpu:4\ntorchrun t.py")), "hosts=1 gpus=4 tasks=32");
}

TEST_F(ScriptTest, TheJobsOwnKeysWinAndEachHostKeepsItsShare) {
  const std::string options = "-N 8 --gpus=64 --ntasks=64";
  EXPECT_EQ(Counts(Batch(options, {"hosts=2"})), "hosts=2 gpus=8 tasks=8 ranks=8");
  const JobDraft small = *Batch(options, {"hosts=[a]", "gpus=2", "ranks_per_host=2"});
  EXPECT_EQ(Counts(small), "hosts=1,a gpus=2 tasks=2 ranks=2");
  EXPECT_EQ(Variables(small.spec.env()), "SLURM_GPUS=2");
  EXPECT_EQ(Counts(Batch("--ntasks-per-node=1", {"ranks_per_host=4"})), "hosts=1 tasks=1 ranks=4");
  const v1::JobSpec spec =
      Batch("-J x -t 5 -D /x -x a", {"name=y", "timeout=none", "workdir=/y", "exclude=[]"})->spec;
  EXPECT_EQ(spec.name() + spec.workdir(), "y/y");
  EXPECT_FALSE(spec.has_timeout() || spec.exclude_size() > 0);
}

TEST_F(ScriptTest, TimesAreReadAsSlurmReadsThem) {
  for (const auto& [time, minutes] :
       {std::pair("90", 90), std::pair("10:01", 11), std::pair("48:00:00", 2880),
        std::pair("1-2", 1560), std::pair("1-2:3", 1563), std::pair("0-00:30:00", 30),
        std::pair("0", 0), std::pair("UNLIMITED", 0)}) {
    EXPECT_EQ(Batch(absl::StrCat("-t ", time))->spec.timeout().seconds(), 60 * minutes) << time;
  }
  const v1::JobSpec spec = Batch("--signal=B:USR1@90 --time=10")->spec;
  EXPECT_EQ(spec.stop_signal(), SIGUSR1);
  EXPECT_EQ(spec.stop_grace().seconds(), 90);
  EXPECT_EQ(spec.timeout().seconds(), 510);
}

TEST_F(ScriptTest, OtherOptionsFillKeysOrVariablesOrAreListedOnce) {
  shell_ = {{"TOKEN", "hush"}, {"PATH", "/p"}};
  const JobDraft draft = *Batch(
      "-J \"a b\" -x g[1-2] -c 12 --export=ALL,A=1,TOKEN,UNSET -p gpu --mem=2G -o x-%j.out "
      "--mail-user <your address> --site-option --requeue");
  EXPECT_EQ(draft.spec.name(), "a b");
  EXPECT_THAT(draft.spec.exclude(), testing::ElementsAre("g1", "g2"));
  EXPECT_EQ(
      Variables(draft.spec.env()),
      "A=1 TOKEN:hush SLURM_CPUS_PER_TASK=12 SLURM_JOB_PARTITION=gpu SLURM_MEM_PER_NODE=2048");
  EXPECT_EQ(Variables(draft.spec.inherited_env()), "PATH=/p");
  EXPECT_THAT(draft.warnings,
              testing::ElementsAre(HasSubstr(
                  "here: --mail-user, --mem, --output, --partition, --requeue, --site-option;")));
  EXPECT_EQ(Variables(Batch("--export=NONE")->spec.inherited_env()), "");
  EXPECT_EQ(Batch("-J { name }")->spec.name(), "train");
  const absl::StatusOr<JobDraft> late = Read("set -e\n#SBATCH -N 2\nsrun t");
  EXPECT_EQ(Counts(late), "hosts=1");
  EXPECT_THAT(late->warnings, testing::ElementsAre(HasSubstr("train.sh:2: an #SBATCH line after")));
}

TEST_F(ScriptTest, WhatCannotBeHonouredIsRefusedWithItsLineAndTheFix) {
  for (const auto& [options, said] : Cases{
           {"-a 0-3", "train.sh:2: --array=0-3: Muster cannot honour this; submit it with --sweep"},
           {"--dependency=afterok:1", "submit with --after JOB"},
           {"--container-image=x", "--container-image=x: Muster cannot honour"},
           {"-N 1\n#SBATCH hetjob", "train.sh:3: Muster cannot run a heterogeneous job"},
           {"--nodes=<N>",
            "placeholder, and nothing in an #SBATCH line is expanded; correct the "
            "line, or override it with --set hosts="},
           {"--gres=gpu:$GPUS", "--set gpus="},
           {"--gres=gpu:N", "--set gpus="},
           {"--time=HH:MM:SS", "not a time such as 90"},
           {"-N 2 -n 3", "--ntasks=3: it cannot be shared evenly by 2 hosts"},
           {"-N 3 -w a", "names 1 of the job's 3 hosts"},
           {"--nodez=2", "did you mean '--nodes'?"},
           {"--nodes = 2", "no space around the ="},
           {"-J 'a", "a quote is opened and never closed"}}) {
    EXPECT_THAT(Counts(Batch(options)), HasSubstr(said));
  }
  EXPECT_EQ(Counts(Batch("--nodes=<N> -t <T>", {"hosts=3", "timeout=1h"})), "hosts=3");
  EXPECT_EQ(Counts(Batch("-a 0-3", {"env={SLURM_ARRAY_TASK_ID: 2}"})), "hosts=1");
}

TEST_F(ScriptTest, AJobFilesCommandMayRunABatchScript) {
  folder_.Write("x.sbatch", "#!/bin/bash -e\n#SBATCH -N 2\nsrun t");
  folder_.Write("moves.sbatch", "#SBATCH -D /\nsrun t");
  for (const auto& [command, run] :
       Cases{{"bash x.sbatch a", "hosts=2 bash x.sbatch a"},
             {"./x.sbatch", "hosts=2 ./x.sbatch"},
             {"bash -euo pipefail x.sbatch", "hosts=2 bash -euo pipefail x.sbatch"},
             {"A=1 sbatch -N 3 --wait x.sbatch $B", "hosts=3 A=1 bash -e x.sbatch $B"},
             {"bash -x moves.sbatch", "hosts=1 bash -x moves.sbatch"}}) {
    const JobDraft draft = *Read("command: " + command, {}, "job.yaml");
    EXPECT_EQ(Counts(draft) + " " + Short(draft.spec.command().shell()), run);
    EXPECT_EQ(draft.spec.launcher(), "head");
    EXPECT_EQ(draft.spec.launch().typed(), command);
  }
  EXPECT_THAT(ErrorOf(Read("command: sbatch --export=ALL,LR=$BASE x.sbatch", {}, "job.yaml")),
              HasSubstr("'--export=ALL,LR=$BASE' would not be expanded"));
  EXPECT_EQ(Read("command: bash moves.sbatch", {}, "job.yaml")->spec.command().shell(),
            "bash " + folder_.path() + "/moves.sbatch");
}

TEST_F(ScriptTest, AJobFileThatRunsAScriptOnceARankGoesOnDoingSo) {
  folder_.Write("worker.sh", "#SBATCH -N 4 --array=1-2\npython t.py");
  for (const auto& [keys, counts] : Cases{{"ranks_per_host: 2", "hosts=1 ranks=2"},
                                          {"hosts: 2", "hosts=2"},
                                          {"gpus: 1", "hosts=1 gpus=1"}}) {
    const JobDraft draft = *Read("command: bash worker.sh\n" + keys, {}, "job.yaml");
    EXPECT_EQ(draft.spec.launcher() + Counts(draft), counts);
    EXPECT_THAT(draft.warnings, testing::ElementsAre(HasSubstr("set 'launcher: head'")));
  }
  EXPECT_EQ(Counts(Read("command: bash worker.sh\nlauncher: host", {}, "job.yaml")), "hosts=1");
}

TEST_F(ScriptTest, ACommandNeedsNoFile) {
  const auto read = [](const std::vector<std::string>& words) {
    return ReadCommandJob({.sets = {"hosts=2"}, .arguments = words}, {});
  };
  const v1::JobSpec argv = read({"python", "a/t.py", "$x y"})->spec;
  EXPECT_THAT(argv.command().argv().words(), testing::ElementsAre("python", "a/t.py", "$x y"));
  EXPECT_EQ(argv.name() + " " + argv.launcher() + " " + argv.workdir(),
            "t torch " + AbsolutePath("."));
  EXPECT_EQ(read({"cd x && torchrun t.py"})->spec.launcher(), "script");
  EXPECT_EQ(Counts(read({"NPROC_PER_NODE=4", "torchrun", "t.py"})), "hosts=2 ranks=4");
  EXPECT_THAT(ErrorOf(read({" "})), HasSubstr("nothing to run"));
}

}  // namespace
}  // namespace muster
