"""The main loop, with rclpy's internals as it knows them and otherwise."""

import pytest
from std_msgs.msg import String

from detpost_ros.nodes.spin import Spinner
from test.nodes.harness import Peer


@pytest.mark.parametrize('is_known', [True, False])
def test_messages_arrive_either_way(is_known):
    class Stranger(Spinner):
        def _wait(self):
            raise TypeError('WaitSet takes other arguments')

    with Peer('lidar') as peer:
        peer.executor.remove_node(peer.node)
        heard, publisher = peer.listen('talk', String), peer.advertise('talk', String)
        peer.node.create_timer(0.01, lambda: publisher.publish(String(data='hello')))
        spinner = (Spinner if is_known else Stranger)(peer.node)
        for _ in range(1000):
            if not heard:
                spinner.spin_once()
        assert heard[0].data == 'hello' and spinner.takes_shortcut == is_known
