#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/folder.hpp"

namespace pillarize::test {

/// Requests sent, by kind.
using Counts = std::map<std::string, std::int64_t>;

/// Writes the model that users call into `folder`, and returns the flags that offer it.
std::vector<std::string> model_flags(const Folder& folder);

/// A seeded client that sends every kind of request, good and bad, and checks every answer.
class MixedUser {
 public:
  MixedUser(const std::string& tcp, const std::string& local, unsigned seed);
  ~MixedUser();

  /// Sends about that many, and ends with no call open and no memory shared.
  void send(std::int64_t requests);
  /// Sends only the largest kinds.
  void send_large();

  [[nodiscard]] const Counts& counts() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pillarize::test
