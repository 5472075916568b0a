<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for a process that only receives large frames. The built-in transports stay, so
     ROS_LOCALHOST_ONLY and the discovery settings keep their meaning. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>receiver</transport_id>
      <type>SHM</type>
      <!-- 1 MB. A frame lies in its publisher's segment, so this holds only what we publish. -->
      <segment_size>1048576</segment_size>
      <!-- A frame travels in pieces of 64 KB, and each takes one place. -->
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="receiver" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>receiver</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
