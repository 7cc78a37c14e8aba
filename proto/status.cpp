#include "proto/status.hpp"

#include <new>
#include <string_view>

#include "pillarize/service_error.hpp"

namespace pillarize::wire {
namespace {

/// Percent-encoding can triple a message, and clients take 8 KiB of trailers by default.
constexpr std::size_t max_message_bytes = 2000;

Status status(Code code, std::string_view message) {
  if (message.size() <= max_message_bytes) return {code, std::string(message)};
  std::size_t end = max_message_bytes;
  const auto inside_character = [&] { return (message[end] & 0xC0) == 0x80; };
  while (end > 0 && inside_character()) --end;
  return {code, std::string(message.substr(0, end)) + "..."};
}

}  // namespace

Status current_status() {
  try {
    throw;
  } catch (const Refusal& error) {
    return status(error.code, error.what());
  } catch (const InvalidArgument& error) {
    return status(Code::invalid_argument, error.what());
  } catch (const ResourceExhausted& error) {
    return status(Code::resource_exhausted, error.what());
  } catch (const std::bad_alloc&) {
    return status(Code::resource_exhausted, "the server is out of memory");
  } catch (const Unavailable& error) {
    return status(Code::unavailable, error.what());
  } catch (const DeadlineExceeded& error) {
    return status(Code::deadline_exceeded, error.what());
  } catch (const DeviceUnavailable& error) {
    return status(Code::failed_precondition, error.what());
  } catch (const DeviceLost& error) {
    // Another replica, or this one once it has been restarted, can take the call.
    return status(Code::unavailable, error.what());
  } catch (const std::exception& error) {
    return status(Code::internal, error.what());
  }
}

void raise(int code, const std::string& message) {
  const auto is = [&](Code known) { return code == static_cast<int>(known); };
  if (is(Code::invalid_argument)) throw InvalidArgument(message);
  if (is(Code::resource_exhausted)) throw ResourceExhausted(message);
  if (is(Code::unavailable)) throw Unavailable(message);
  if (is(Code::deadline_exceeded)) throw DeadlineExceeded(message);
  if (is(Code::failed_precondition)) throw DeviceUnavailable(message);
  throw ServiceError(message + " (gRPC status " + std::to_string(code) + ")");
}

}  // namespace pillarize::wire
