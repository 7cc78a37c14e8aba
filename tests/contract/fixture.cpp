#include "support/environment.hpp"
#include "support/implementation.hpp"

namespace pillarize::test {

void Contract::SetUp() {
  if (!GetParam().needs_gpu) return;
  SKIP_WITHOUT_GPU();
}

}  // namespace pillarize::test
