"""The publisher node, and the loopback environment that it runs in here."""

import signal
import subprocess
import sys

import psutil

from detpost_ros.demo.loopback import loopback_environment

LISTENER = """
import rclpy
from sensor_msgs.msg import Image
rclpy.init()
node, images = rclpy.create_node('listener'), []
node.create_subscription(Image, '/camera/image', images.append, 1)
while not images:
    rclpy.spin_once(node)
print(images[0].header.frame_id, images[0].width, len(images[0].data))
"""
DOMAIN = 'from detpost_ros.demo.loopback import *; print(loopback_environment()["ROS_DOMAIN_ID"])'


def test_it_publishes_on_loopback_alone_until_interrupted(monkeypatch):
    monkeypatch.setenv('ROS_AUTOMATIC_DISCOVERY_RANGE', 'LOCALHOST')
    options = {'env': loopback_environment(), 'text': True}
    with subprocess.Popen([sys.executable, '-m', 'detpost_ros.demo.publisher'], **options) as node:
        try:
            heard = subprocess.check_output(
                [sys.executable, '-c', LISTENER], timeout=120, **options
            )
            sockets = psutil.Process(node.pid).net_connections('inet')
            node.send_signal(signal.SIGINT)
            assert node.wait(30) == 0
        finally:
            node.kill()
    assert heard.split() == ['camera', '1280', str(1280 * 720 * 3)]
    assert {socket.laddr.ip for socket in sockets} == {'127.0.0.1'}


def test_a_process_keeps_its_domain_id_to_itself():
    own = loopback_environment()['ROS_DOMAIN_ID']
    assert loopback_environment()['ROS_DOMAIN_ID'] == own
    assert subprocess.check_output([sys.executable, '-c', DOMAIN], text=True).strip() != own


def test_no_peer_is_inherited(monkeypatch):
    monkeypatch.setenv('ROS_STATIC_PEERS', '127.0.0.2')
    assert 'ROS_STATIC_PEERS' not in loopback_environment()
