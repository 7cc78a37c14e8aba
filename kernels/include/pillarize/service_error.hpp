#pragma once

#include "pillarize/error.hpp"

namespace pillarize {

/// A call to a server failed, for a reason that has no class of its own. A bad spec or cloud is an
/// InvalidArgument and a server's limit is a ResourceExhausted, as they are in this process.
class ServiceError : public Error {
 public:
  using Error::Error;
};

/// The server cannot be reached, is overloaded or is stopping. Trying again later can help.
class Unavailable : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// No reply came in time.
class DeadlineExceeded : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

/// This process was forked from one that had started gRPC or CUDA, which do not survive that.
class UsedAfterFork : public ServiceError {
 public:
  using ServiceError::ServiceError;
};

}  // namespace pillarize
