#include "server/budget.hpp"

#include <map>
#include <mutex>
#include <tuple>
#include <utility>

namespace pillarize::server {

struct Budget::State {
  std::size_t total = 0;
  std::size_t share = 0;
  std::mutex mutex;
  std::size_t used = 0;
  std::map<std::string, std::size_t> clients;
};

Budget::Budget(std::size_t total, std::size_t share) : state_(std::make_shared<State>()) {
  state_->total = total;
  state_->share = share;
}

std::size_t Budget::used() const {
  const std::lock_guard lock(state_->mutex);
  return state_->used;
}

Budget::Claim::Claim(const Budget& budget, std::string client)
    : state_(budget.state_), client_(std::move(client)) {}

Budget::Claim::~Claim() { std::ignore = resize(0); }

bool Budget::Claim::resize(std::size_t amount) {
  if (amount == amount_) return true;
  const std::lock_guard lock(state_->mutex);
  const auto entry = state_->clients.find(client_);
  const std::size_t other_claims = entry == state_->clients.end() ? 0 : entry->second - amount_;
  const std::size_t all_others = state_->used - amount_;
  if (amount > amount_ && (amount > state_->total - all_others ||
                           (other_claims > 0 && other_claims + amount > state_->share))) {
    return false;
  }
  if (other_claims + amount == 0) {
    state_->clients.erase(entry);
  } else {
    state_->clients[client_] = other_claims + amount;
  }
  state_->used = all_others + amount;
  amount_ = amount;
  return true;
}

}  // namespace pillarize::server
