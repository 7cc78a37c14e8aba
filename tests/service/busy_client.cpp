// A client for tests to kill. It forks before its first call, which must work, and then keeps calls
// in flight and results in hand for a minute.

#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <iostream>

#include "pillarize/client.hpp"
#include "support/reference.hpp"

int main(int /*argc*/, char** argv) {
  using namespace pillarize;
  ::alarm(60);
  const std::vector<float> points = test::random_scan(100'000, 4, 1);
  const Frame frame = Cloud::packed(points, 4);
  Client client(argv[1], {.preset = "kitti"}, {.compact = false});

  if (::fork() == 0) {
    ::alarm(60);
    ::_exit(client(frame).stats.at(0).kept > 0 ? 0 : 1);
  }
  int status = -1;
  ::wait(&status);

  const Reply held = client(frame);
  std::cout << "child ended with " << status << '\n' << std::flush;
  for (std::deque<Pending> calls;; calls.pop_front()) {
    while (calls.size() < 4) calls.push_back(client.submit(frame));
    calls.front().get();
  }
}
