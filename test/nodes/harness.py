"""Real nodes in processes of their own, and a peer that talks to them over loopback."""
# mypy: allow-untyped-defs

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces import srv
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection2DArray, Detection3DArray

from detpost_ros.demo.loopback import enter_loopback, loopback_environment

ROOT = Path(__file__).parents[2]
# Only a failing test waits this long. A first start on a busy machine has code to compile.
PATIENCE = int(os.environ.get('DETPOST_TEST_PATIENCE', 240))
OK, WARN, ERROR = b'\0', b'\1', b'\2'
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)

_numbers = itertools.count()


class Process:
    """A child on the loopback network, whose output is kept."""

    def __init__(self, command, environment=()):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env={**loopback_environment(), **dict(environment)},
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def exit_status(self):
        return self.popen.wait(PATIENCE)

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        try:
            return self.popen.wait(60)
        finally:
            self.popen.kill()


def node_command(sensor, *arguments, program=None, **parameters):
    command = [sys.executable, *(program or ['-m', f'detpost_ros.nodes.{sensor}']), '--ros-args']
    for name, value in parameters.items():
        command += ['-p', f'{name}:={value}']
    return [*command, *arguments]


class Peer:
    """Plays the inference node, the camera and the consumers, in a namespace of its own."""

    def __init__(self, sensor, namespace=None, name=None):
        enter_loopback()
        self.sensor = sensor
        self.namespace = namespace or f'/test_{next(_numbers)}'
        self.name = name or f'{sensor}_node'
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node('peer', namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.process = None
        self.publishers = {}
        self._clients = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.stop()
        nodes = {self.node, *self.executor.get_nodes()}
        self.executor.shutdown()
        for node in nodes:
            node.destroy_node()
        self.context.shutdown()

    def start(self, *arguments, environment=(), backend='cpu', **parameters):
        """Start the node under test, without waiting for it."""
        remap = '-r', f'__ns:={self.namespace}'
        command = node_command(self.sensor, *remap, *arguments, backend=backend, **parameters)
        self.process = Process(command, environment)
        return self

    def watch(self):
        """Listen to the node's detections and diagnostics."""
        self.arrays = self.listen(
            'detections', Detection3DArray if self.sensor == 'lidar' else Detection2DArray
        )
        self.reports = self.listen('/diagnostics', DiagnosticArray)
        return self

    def listen(self, topic, message_type, qos=100, raw=False):
        """Return a list that fills with a topic's messages."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos, raw=raw)
        return messages

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            process = self.process  # none where the node is in this one
            ended = process and process.popen.poll() is not None and not condition()
            assert not ended, f'the node ended:\n{process.log}'
            assert time.monotonic() < deadline, f'waited in vain:\n{process and process.log}'
            self.executor.spin_once(0.01)
        return result

    def wait_for_log(self, text):
        self.wait(lambda: text in self.process.log)

    def advertise(self, topic='tensors', message_type=PointCloud2, qos=10):
        self.withdraw(topic)
        self.publishers[topic] = self.node.create_publisher(message_type, topic, qos)
        return self.publishers[topic]

    def withdraw(self, *topics):
        for topic in topics or list(self.publishers):
            if topic in self.publishers:
                self.node.destroy_publisher(self.publishers.pop(topic))

    def connect(self, frame, also=lambda: True):
        """Publish `frame`, a dict by topic, until an array comes back and `also` holds.

        Each side of DDS finds the other in its own time, so only an answer proves a connection.
        Answers to the repeats may come later.
        """
        before, last_try = len(self.arrays), 0.0

        def answered():
            nonlocal last_try
            if len(self.arrays) > before and also():
                return True
            if time.monotonic() - last_try > 0.1 and all(
                self.publishers[topic].get_subscription_count() for topic in frame
            ):
                last_try = time.monotonic()
                for topic, message in frame.items():
                    self.publishers[topic].publish(message)

        self.wait(answered)
        return self.arrays[-1]

    def answer(self, message, stamp):
        """Publish a frame, and return the array with its header `stamp`."""
        self.arrays.clear()
        self.publishers['tensors'].publish(message)
        return self.wait(lambda: next((a for a in self.arrays if a.header == stamp), None))

    def status(self, condition=lambda status: True, cause=lambda: None):
        """Return the next report that meets a condition, with its values as a dict.

        A fault soon leaves the status, so its `cause` is called once the listening has begun.
        """
        self.reports.clear()
        asked = time.time()
        cause()

        def is_new(report):
            """One that was on its way lacks the latest frames. Simulated time cannot tell."""
            return not 1e9 < report.header.stamp.sec + report.header.stamp.nanosec / 1e9 < asked

        def found():
            for status in (s for report in filter(is_new, self.reports) for s in report.status):
                if status.name.startswith(f'{self.namespace}/') and condition(status):
                    return status, {pair.key: pair.value for pair in status.values}

        return self.wait(found)

    def call(self, service_type, service, **request):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(service_type, f'{self.name}/{service}')
        client = self._clients[service]
        self.wait(client.service_is_ready)
        # A reply is lost if the server has not found the client yet, so ask until one comes.
        asked = []

        def replied():
            if not asked or time.monotonic() - asked[-1][0] > 2:
                asked.append((time.monotonic(), client.call_async(service_type.Request(**request))))
            return next((future.result() for _, future in asked if future.done()), None)

        return self.wait(replied)

    def set(self, **values):
        parameters = [Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        service = srv.SetParametersAtomically, 'set_parameters_atomically'
        return self.call(*service, parameters=parameters).result

    def get(self, *names):
        names = names or self.call(srv.ListParameters, 'list_parameters').result.names
        values = self.call(srv.GetParameters, 'get_parameters', names=names).values
        return {name: parameter_value_to_python(value) for name, value in zip(names, values)}
