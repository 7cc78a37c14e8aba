<?xml version="1.0"?>
<package format="3">
  <name>pillarize</name>
  <version>0.2.0</version>
  <description>LiDAR points to pillar tensors: the bytes of training, on every device</description>
  <!-- The format requires an address, and the project has none. -->
  <maintainer email="nobody@example.invalid">pillarize</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>cmake</buildtool_depend>
  <!-- scripts/setup installs this and the other libraries. -->
  <depend>yaml-cpp</depend>

  <export>
    <build_type>cmake</build_type>
  </export>
</package>
