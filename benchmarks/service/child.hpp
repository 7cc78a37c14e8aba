#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "transport/descriptor.hpp"

namespace pillarize::bench {

/// A program from this one's folder, which ends when it is dropped or when this one ends.
class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    command[0] = std::filesystem::read_symlink("/proc/self/exe").replace_filename(command[0]);
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    std::array<int, 2> ends{};
    pid_ = ::pipe(ends.data()) == 0 ? ::fork() : -1;
    if (pid_ < 0) throw std::runtime_error("cannot start " + command[0]);
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(ends[1], STDOUT_FILENO);
      ::execv(words[0], words.data());
      ::_exit(127);
    }
    ::close(ends[1]);
    output_ = transport::Descriptor(ends[0]);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    ::kill(pid_, SIGTERM);
    ::waitpid(pid_, nullptr, 0);
  }

  /// The last word of the next line of its output.
  std::string answer() {
    std::string line;
    for (char letter = 0; ::read(output_.get(), &letter, 1) == 1; line += letter) {
      if (letter == '\n') return line.substr(line.rfind(' ') + 1);
    }
    throw std::runtime_error("a child process has failed");
  }

 private:
  pid_t pid_ = 0;
  transport::Descriptor output_;
};

}  // namespace pillarize::bench
