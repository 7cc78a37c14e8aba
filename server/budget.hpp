#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace pillarize::server {

/// An amount that clients take parts of. Any thread may use it, and its claims may outlive it.
class Budget {
  struct State;

 public:
  /// One client's part, which starts empty and goes back when it is dropped.
  class Claim {
   public:
    Claim(const Budget& budget, std::string client);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// False, with nothing changed, if it would grow past the total or the client's share.
    /// A client's only claim may pass its share.
    [[nodiscard]] bool resize(std::size_t amount);

   private:
    std::shared_ptr<State> state_;
    std::string client_;
    std::size_t amount_ = 0;
  };

  Budget(std::size_t total, std::size_t share);

  [[nodiscard]] std::size_t used() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace pillarize::server
