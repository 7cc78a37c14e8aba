#pragma once

#include <boost/version.hpp>
// PCL's readers include a part of Boost that, before 1.81, counts past the ends of its enums,
// which clang refuses. Nothing uses those values.
#if defined(__clang__) && BOOST_VERSION < 108100
#include <boost/mpl/aux_/static_cast.hpp>
#undef BOOST_MPL_AUX_STATIC_CAST
#define BOOST_MPL_AUX_STATIC_CAST(T, expr) static_cast<T>(__is_enum(T) ? 0 : (expr))
#endif
