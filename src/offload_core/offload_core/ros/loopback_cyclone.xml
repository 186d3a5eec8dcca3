<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS on 127.0.0.1. ROS_AUTOMATIC_DISCOVERY_RANGE alone leaves it on the main interface. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain>
    <General>
      <Interfaces>
        <NetworkInterface address="127.0.0.1"/>
      </Interfaces>
    </General>
  </Domain>
</CycloneDDS>
