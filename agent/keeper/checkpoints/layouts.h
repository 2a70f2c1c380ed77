// What a whole checkpoint looks like, for each framework that saves them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster {

// The files of weights and state in a folder and its subfolders, relative to it and in order.
std::vector<std::string> StateFilesIn(const std::filesystem::path& checkpoint);

// Whether the name is that of a draft, or of the `marker` of another checkpoint.
bool IsNoCheckpoint(const std::filesystem::path& path, const std::string& marker);

// These return a clause such as "it has no trainer_state.json", or "" if nothing is amiss.

// `marker` is the job's `resume.complete`, or "".
std::string WhyNotWhole(const std::filesystem::path& checkpoint, const std::string& marker);

// A rank that was stopped before it saved leaves no trace, except beside an earlier checkpoint.
std::string WhyLessThan(const std::filesystem::path& checkpoint,
                        const std::filesystem::path& earlier);

// The files that may say whether it is finished. They need not be there.
std::vector<std::filesystem::path> TrackersOf(const std::filesystem::path& checkpoint);

}  // namespace muster
