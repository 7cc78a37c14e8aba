#pragma once

#include <stdexcept>

namespace pillarize {

/// The base of everything that pillarize throws. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A spec, cloud, buffer or file that cannot be used. Trying again cannot help.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// Memory ran out, or a limit was reached. Only this call has failed.
class ResourceExhausted : public Error {
 public:
  using Error::Error;
};

/// A CUDA call failed. The device can still be used, unless this is a DeviceLost.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The device asked for is not there, or this build has no code for it.
class DeviceUnavailable : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The CUDA context is poisoned. Nothing in this process can use the GPU again.
class DeviceLost : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace pillarize
