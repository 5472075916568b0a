<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for large frames in shared memory. The built-in transports stay, so
     ROS_LOCALHOST_ONLY and the discovery settings keep their meaning. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_frames</transport_id>
      <type>SHM</type>
      <!-- 128 MB, two frames of the largest preset. The default of 512 KB loses 3 MB frames. -->
      <segment_size>134217728</segment_size>
      <!-- A frame travels in pieces of 64 KB, and each takes one place. -->
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_frames</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
