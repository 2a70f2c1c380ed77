#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "agent/keeper/checkpoints/find_checkpoints.h"
#include "common/base/random.h"
#include "common/os/files.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr char kZip[] = "PK\x03\x04 tensors PK\x05\x06 end";
constexpr char kCutZip[] = "PK\x03\x04 tens";
constexpr char kState[] = "{\n  \"a\": {\n  }\n}";

std::string Safetensors(size_t data_bytes) {
  const std::string header = R"({"a":{"data_offsets":[0,4]},"b":{"data_offsets":[4,12]}})";
  std::string file(8, '\0');
  file[0] = static_cast<char>(header.size());
  return file + header + std::string(data_bytes, 'x');
}

class CheckpointsTest : public testing::Test {
 protected:
  ~CheckpointsTest() override { RemoveTree(root_).IgnoreError(); }

  // Each is written a second after the last.
  void Write(const std::string& name, const std::string& content = kZip) {
    const std::filesystem::path path = root_ / name;
    ASSERT_TRUE(MakeFolder(path.parent_path()).ok());
    ASSERT_TRUE(ReplaceFile(path, content, Sync::kNo).ok());
    time_ += std::chrono::seconds(1);
    std::filesystem::last_write_time(path, time_);
    std::filesystem::last_write_time(path.parent_path(), time_);
  }

  void WriteTrainers(const std::string& folder) {
    Write(folder + "/model.safetensors", Safetensors(12));
    for (const char* name : {"/optimizer.pt", "/rng_state_0.pth", "/rng_state_1.pth"}) {
      Write(folder + name);
    }
    Write(folder + "/trainer_state.json", kState);
  }

  std::vector<std::string> Whole(const std::string& pattern) {
    search_.mutable_resume()->set_from(root_ / pattern);
    const FoundCheckpoints found = FindCheckpoints(search_).value();
    passed_over_ = found.passed_over;
    std::vector<std::string> names;
    for (const v1::Checkpoint& one : found.checkpoints.whole()) {
      names.push_back(std::filesystem::path(one.path()).lexically_relative(root_));
    }
    return names;
  }

  const std::filesystem::path root_ = testing::TempDir() + "checkpoints-" + RandomHex(8);
  std::filesystem::file_time_type time_ = std::filesystem::file_time_type::clock::now();
  v1::CheckpointSearch search_;
  std::vector<std::string> passed_over_;
};

TEST_F(CheckpointsTest, AFolderThatIsNotThereHasNone) { EXPECT_THAT(Whole("out/*"), IsEmpty()); }

TEST_F(CheckpointsTest, TheTrainersIsWholeOnlyWithAllItsFiles) {
  const std::map<std::string, std::string> cuts = {{"model.safetensors", Safetensors(11)},
                                                   {"optimizer.pt", kCutZip},
                                                   {"rng_state_1.pth", ""},
                                                   {"trainer_state.json", "{\n  \"a\": {\n  }"}};
  WriteTrainers("checkpoint-90");
  for (const auto& [name, cut] : cuts) {
    WriteTrainers("checkpoint-100");
    EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-100", "checkpoint-90"));
    Write("checkpoint-100/" + name, cut);
    EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-90")) << name;
    std::filesystem::remove(root_ / "checkpoint-100" / name);
    EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-90")) << name;
    EXPECT_THAT(passed_over_, ElementsAre(HasSubstr(name)));
  }
}

TEST_F(CheckpointsTest, AJobThatShrankSavesFewerFiles) {
  WriteTrainers("checkpoint-1");
  WriteTrainers("checkpoint-2");
  std::filesystem::remove(root_ / "checkpoint-2/rng_state_1.pth");
  search_.set_size_may_change(true);
  EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-2", "checkpoint-1"));
}

TEST_F(CheckpointsTest, AcceleratesIsNotTakenForTheTrainers) {
  Write("checkpoint-1/model.safetensors", Safetensors(12));
  EXPECT_THAT(Whole("checkpoint-*"), IsEmpty());
  Write("checkpoint-1/optimizer.bin");
  EXPECT_THAT(Whole("checkpoint-*"), IsEmpty());
  Write("checkpoint-1/random_states_0.pkl");
  EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-1"));
}

TEST_F(CheckpointsTest, ALoopOfOnesOwnMayUseTheTrainersNames) {
  Write("checkpoint-1/config.json");
  Write("checkpoint-2/global_step2/mp_rank_00_model_states.pt");
  EXPECT_THAT(Whole("checkpoint-*"), IsEmpty());
  EXPECT_THAT(passed_over_, testing::Each(HasSubstr("set resume.complete")));
  Write("checkpoint-1/optimizer.pt");
  Write("checkpoint-2/latest", "global_step2");
  for (const char* name : {"checkpoint-1", "checkpoint-2"}) {
    EXPECT_THAT(Whole(name), ElementsAre(name));
  }
}

TEST_F(CheckpointsTest, WhereEpochsAndStepsDisagreeTheTimeDecides) {
  Write("a/gpt2_ep9_step-9000.pt");
  Write("a/gpt2_ep10_step-200.pt");
  EXPECT_EQ(Whole("a/*").front(), "a/gpt2_ep10_step-200.pt");
  Write("copied/epoch=2-step=800-loss_epoch=1.9.ckpt");
  Write("copied/epoch=1-step=400-loss_epoch=2.3.ckpt");
  EXPECT_EQ(Whole("copied/*").front(), "copied/epoch=2-step=800-loss_epoch=1.9.ckpt");
  Write("b/e5_epoch-3_step-3000.pt");
  Write("b/e5_epoch-0_step-5000.pt");
  EXPECT_EQ(Whole("b/*").front(), "b/e5_epoch-0_step-5000.pt");
}

TEST_F(CheckpointsTest, DeepSpeedAndMegatronNameTheirLatest) {
  for (const auto& [tag, file, tracker, latest] :
       {std::tuple("global_step", "/mp_rank_00_model_states.pt", "/latest", "global_step20"),
        std::tuple("iter_00", "/mp_rank_00/model_optim_rng.pt",
                   "/latest_checkpointed_iteration.txt", "20\n")}) {
    const std::string folder = absl::StrCat("of-", tag);
    const std::string stem = absl::StrCat(folder, "/", tag);
    for (const char* step : {"10", "20", "30"}) Write(absl::StrCat(stem, step, file));
    EXPECT_THAT(Whole(stem + "*"), IsEmpty());
    EXPECT_THAT(Whole(folder), IsEmpty());
    Write(folder + tracker, latest);
    Write(absl::StrCat(stem, "30", file), kCutZip);
    EXPECT_THAT(Whole(stem + "*"), ElementsAre(stem + "20", stem + "10"));
    EXPECT_THAT(Whole(folder), ElementsAre(folder));
  }
}

TEST_F(CheckpointsTest, WhatIsAddedToAnOldOneLaterChangesNothing) {
  WriteTrainers("checkpoint-100");
  WriteTrainers("checkpoint-200");
  Write("checkpoint-100/merged/model.safetensors", Safetensors(12));
  EXPECT_THAT(Whole("checkpoint-*"), ElementsAre("checkpoint-200", "checkpoint-100"));
  // With this name among them, only their times put them in order.
  WriteTrainers("checkpoint-300");
  Write("checkpoint-best/config.json", "{}");
  Write("checkpoint-200/results.json", "{}");
  EXPECT_EQ(Whole("checkpoint-*").front(), "checkpoint-300");
}

TEST_F(CheckpointsTest, ANumberThatFollowsTheStepsIsNoStep) {
  Write("model_500steps_loss2.31.pt");
  Write("model_2000steps_loss1.93.pt");
  EXPECT_EQ(Whole("model_*").front(), "model_2000steps_loss1.93.pt");
  Write("run2.step.1000.pt");
  Write("run2.step.900.pt");
  EXPECT_EQ(Whole("run2.*").front(), "run2.step.1000.pt");
}

TEST_F(CheckpointsTest, OneThatLacksAFileShowsPastAnotherThatIsCut) {
  for (const char* file : {"step-1/rank0.pt", "step-1/rank1.pt", "step-3/rank0.pt"}) Write(file);
  Write("step-2/rank0.pt", kCutZip);
  EXPECT_THAT(Whole("step-*"), ElementsAre("step-1"));
}

TEST_F(CheckpointsTest, ATrackerThatCannotBeReadIsAnError) {
  Write("global_step1/mp_rank_00_model_states.pt");
  std::filesystem::create_symlink("latest", root_ / "latest");
  search_.mutable_resume()->set_from(root_ / "global_step*");
  EXPECT_THAT(FindCheckpoints(search_).status().ToString(), testing::HasSubstr("latest"));
}

TEST_F(CheckpointsTest, ADistributedCheckpointNeedsItsMetadataAtAnyDepth) {
  for (const char* folder : {"step-1/", "step-2/", "step-3/model/"}) {
    Write(absl::StrCat(folder, "__0_0.distcp"));
  }
  Write("step-1/.metadata");
  EXPECT_THAT(Whole("step-*"), ElementsAre("step-1"));
  for (const char* name : {"paddle/0_0.distcp", "paddle/0.metadata"}) Write(name);
  EXPECT_THAT(Whole("paddle"), ElementsAre("paddle"));
}

TEST_F(CheckpointsTest, LightningsFilesGoByTheirStepAndOtherwiseByTheirTime) {
  Write("epoch=1-step=100.ckpt");
  Write("epoch=0-step=50.ckpt");
  Write("epoch=2-step=150.ckpt", kCutZip);
  Write("epoch=3-step=200.ckpt.tmp");
  EXPECT_THAT(Whole("*"), ElementsAre("epoch=1-step=100.ckpt", "epoch=0-step=50.ckpt"));
  Write("last.ckpt");
  EXPECT_EQ(Whole("*.ckpt").front(), "last.ckpt");
  Write("loss=0.9.pt");
  Write("loss=0.3.pt");
  EXPECT_THAT(Whole("*.pt"), ElementsAre("loss=0.3.pt", "loss=0.9.pt"));
}

TEST_F(CheckpointsTest, ALaterRunsFolderComesFirstWhateverItsStep) {
  WriteTrainers("v0/checkpoint-900");
  WriteTrainers("v1/checkpoint-100");
  EXPECT_THAT(Whole("v*/checkpoint-*"), ElementsAre("v1/checkpoint-100", "v0/checkpoint-900"));
}

TEST_F(CheckpointsTest, AFolderThatIsSavedOverCountsAsNew) {
  Write("ping/model.pt");
  Write("pong/model.pt");
  EXPECT_THAT(Whole("*"), ElementsAre("pong", "ping"));
  std::filesystem::last_write_time(root_ / "ping/model.pt", time_ + std::chrono::seconds(1));
  EXPECT_THAT(Whole("*"), ElementsAre("ping", "pong"));
}

TEST_F(CheckpointsTest, AFileMayBeMissingFromASubfolder) {
  for (const char* name : {"step-1/rank0/a.pt", "step-1/rank1/a.pt", "step-2/rank0/a.pt"}) {
    Write(name);
  }
  EXPECT_THAT(Whole("step-*"), ElementsAre("step-1"));
  EXPECT_THAT(passed_over_, ElementsAre(HasSubstr("rank1/a.pt")));
}

TEST_F(CheckpointsTest, AMarkerMayLieBesideAFile) {
  for (const char* name : {"model-1.pt", "model-1.pt.done", "model-2.pt"}) Write(name);
  search_.mutable_resume()->set_complete("{}.done");
  EXPECT_THAT(Whole("model-*"), ElementsAre("model-1.pt"));
}

}  // namespace
}  // namespace muster
