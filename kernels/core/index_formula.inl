// The index arithmetic, for one float or a vector of them. grid.hpp includes it for host and
// device, and cpu/vector.cpp once for each instruction set, so it has no include guard.

/// fl(fl(value - min) / size). Inside the grid, its integer part is the cell.
template <typename Floats>
PILLARIZE_PORTABLE Floats quotient(Floats value, Floats min, Floats size) {
  return (value - min) / size;
}

/// Whether 0 <= floor(quotient) < cells. The floor can be left out because both bounds are whole
/// numbers, and NaN fails both tests.
template <typename Floats>
PILLARIZE_PORTABLE auto within(Floats quotient, Floats zero, Floats cells) {
  return both(quotient >= zero, quotient < cells);
}
