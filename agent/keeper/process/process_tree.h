// Signalling this process's descendants. It must be a subreaper, so that none can leave the tree.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"

namespace muster {

// Sends SIGKILL to every descendant, and returns those that were still alive. One that forks
// meanwhile may leave a child, so repeat this until there are no children left to reap.
std::vector<pid_t> KillDescendants();

// Signals each child that is not yet in `signalled`, and adds it there.
//
// It signals only children, because a rank that saves a checkpoint still needs its data loaders;
// they become children when it exits, and the next call reaches them. The exception is what a shell
// runs, since a shell passes no signal on. A process that `spare` accepts is passed over, with all
// that it runs.
void SignalNewChildren(int signal, absl::flat_hash_set<pid_t>& signalled,
                       absl::FunctionRef<bool(pid_t)> spare);

// Returns the process that does a rank's work: the child or, if that is a shell, what it runs.
pid_t WorkerOf(pid_t child);
// Returns the chain of shells from the child to its worker, with the worker last.
std::vector<pid_t> PathToWorker(pid_t child);

// Returns /proc's name for the pipe behind a descriptor, such as "pipe:[1234]", or "" if the
// descriptor is not a pipe.
std::string PipeOf(pid_t pid, int descriptor);

// Returns the process and those of its descendants that main threads started. A rank may have a
// hundred threads, and listing the children of each would cost too much to do often.
std::vector<pid_t> MainThreadsFamily(pid_t pid);

// Returns the processes that `parent` has started or adopted, and has not reaped.
std::vector<pid_t> ChildrenOf(pid_t parent);

// Returns all this process's descendants.
std::vector<pid_t> Descendants();

// Returns the process and then its ancestors, up to this process's child.
std::vector<pid_t> LineageOf(pid_t pid);

// Returns the name of the file that the process runs, or "" if it has ended.
std::string ProgramOf(pid_t pid);

// Returns its command line, and then an empty word.
std::vector<std::string> WordsOf(pid_t pid);
bool IsShell(pid_t pid);

// Signals one descendant, and if it is a shell, what it runs.
void SignalDescendant(pid_t pid, int signal);

}  // namespace muster
