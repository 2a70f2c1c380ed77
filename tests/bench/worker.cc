// The worker that every launcher starts in the benchmarks. It links nothing of Muster's.
//
//   idle FIFO          writes "PID NANOSECONDS" there, and waits to be killed
//   flood LINES        writes so many numbered lines of 100 bytes, 40 at a time
//   spawn N WORD...    starts itself N times with those arguments, as no launcher could do faster
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <span>

namespace {

constexpr size_t kLineBytes = 100;
constexpr size_t kLinesAtOnce = 40;

int Idle(const char* fifo) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  dprintf(open(fifo, O_WRONLY), "%d %ld%09ld\n", getpid(), now.tv_sec, now.tv_nsec);
  return pause();
}

void WriteDigits(size_t number, std::span<char> field) {
  for (size_t i = field.size(); i-- > 0; number /= 10) {
    field[i] = static_cast<char>('0' + number % 10);
  }
}

int Flood(size_t lines) {
  std::array<char, kLineBytes * kLinesAtOnce> block;
  block.fill('x');
  const pid_t pid = getpid();
  for (size_t line = 0; line < lines; ++line) {
    const std::span<char> text =
        std::span(block).subspan(line % kLinesAtOnce * kLineBytes, kLineBytes);
    WriteDigits(pid, text.first(8));
    WriteDigits(line, text.subspan(9, 10));
    text.back() = '\n';
    if ((line + 1) % kLinesAtOnce == 0 && write(STDOUT_FILENO, block.data(), block.size()) < 0) {
      return 1;
    }
  }
  return 0;
}

int Spawn(size_t count, const char* self, char** arguments) {
  for (pid_t pid = 0; count > 0; --count) {
    posix_spawn(&pid, self, nullptr, nullptr, arguments, environ);
  }
  while (wait(nullptr) > 0) {
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const size_t count = std::strtoul(argv[2], nullptr, 10);
  if (std::strcmp(argv[1], "idle") == 0) return Idle(argv[2]);
  return std::strcmp(argv[1], "flood") == 0 ? Flood(count) : Spawn(count, argv[0], argv + 2);
}
