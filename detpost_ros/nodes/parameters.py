"""The settings of a `Postprocessor` as parameters of any node."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from detpost_ros.core import FloorError, Postprocessor, Settings, SettingsError, schema
from detpost_ros.core.config import ROS_PARAMETERS
from detpost_ros.core.errors import CoupledSettingsError
from detpost_ros.nodes.sources import is_hosts

_TYPES = {bool: 'BOOL', int: 'INTEGER', float: 'DOUBLE', str: 'STRING'}
_WHOLE_FILES = '`detpost load NODE FILE` loads a whole file at once'


class Parameters:
    """Declares every setting with `prefix` before its name, and checks changes to them.

    A change reaches `post` in `apply`, once the node has stored it: another callback may still
    refuse what ours has let pass, and Humble has no callback for after that.
    """

    def __init__(
        self, node: Node, post: Postprocessor, prefix: str, on_change: Callable[[Settings], None]
    ) -> None:
        self._node, self._post, self._prefix, self._on_change = node, post, prefix, on_change
        self.floor = 0.0
        """That of the candidates which arrive. No threshold may move under it."""
        self._lock = threading.Lock()
        self._proposed: dict[str, Any] = {}
        self._described = {prefix + each.name: each for each in schema.describe(post.settings)}
        self._descriptors = {
            name: _descriptor(name, each) for name, each in self._described.items()
        }
        if taken := [name for name in self._described if is_hosts(node, name)]:
            raise SettingsError(
                f'the node already has a parameter {taken[0]!r}. Give this DetectionPublisher a '
                "name= of its own, as in name='front', which makes that 'front.SETTING'"
            )
        try:
            for name in self._described:
                self._declare(name)
        except InvalidParameterValueException as error:
            self._undeclare()
            raise SettingsError(
                f'a parameter callback of the node refuses our settings ({error}); it must let '
                'pass the names that it does not know'
            ) from None
        node.add_on_set_parameters_callback(self._check)

    def apply(self) -> None:
        """Hand the last change to the post-processor, if the node has stored all of it."""
        if not self._proposed:
            return
        with self._lock:
            proposed, stored = self._proposed, self._node.get_parameter
            if not proposed or any(
                stored(self._prefix + n).value != v for n, v in proposed.items()
            ):
                return
            self._post.update(**proposed)
            self._proposed = {}
        self._on_change(self._post.settings)

    def mark_facts_read_only(self) -> None:
        """Let tools grey the model's facts out. They can then never be undeclared."""
        for name, parameter in self._described.items():
            self._descriptors[name].read_only = not parameter.tunable

    def worth_setting(self, parameters: list[Parameter]) -> list[Parameter]:
        """Check parameters for a node that has only ours and ROS's, and leave the facts out.

        A fact may be given the value that it has, so that a dump loads without complaint.
        """
        names = [p.name for p in parameters if p.name.partition('.')[0] not in ROS_PARAMETERS]
        if files := {'config', 'preset'}.intersection(names):
            raise SettingsError(f'{min(files)} is read at start-up only; {_WHOLE_FILES}')
        self._checked({p.name: p.value for p in parameters if p.name in names})
        return [p for p in parameters if p.name not in names or self._described[p.name].tunable]

    def destroy(self) -> None:
        self._node.remove_on_set_parameters_callback(self._check)
        with self._lock:
            self._proposed = {}
            self._undeclare()

    def _declare(self, name: str) -> None:
        node, parameter = self._node, self._described[name]
        if node.has_parameter(name):  # automatically, from an override
            node.undeclare_parameter(name)
        node.declare_parameter(name, parameter.value, self._descriptors[name], ignore_override=True)
        if parameter.value == []:  # which rclpy has taken for a list of bytes
            node.set_parameters([Parameter(name, _ros_type(parameter), [])])

    def _undeclare(self) -> None:
        for name in filter(self._node.has_parameter, self._described):
            self._node.undeclare_parameter(name)

    def _check(self, parameters: list[Parameter]) -> SetParametersResult:
        ours = [position for position, p in enumerate(parameters) if p.name in self._described]
        if not ours:
            return SetParametersResult(successful=True)
        for position in ours:  # rclpy has just put the type of the new value there
            name = parameters[position].name
            self._descriptors[name].type = _ros_type(self._described[name]).value
        try:
            values = self._checked({parameters[at].name: parameters[at].value for at in ours})
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for position in ours:  # so that the node stores 1.0 for a double that came as 1
            name, parameter = parameters[position].name, self._described[parameters[position].name]
            parameters[position] = Parameter(name, _ros_type(parameter), values[parameter.name])
        with self._lock:
            self._proposed = values
        return SetParametersResult(successful=True)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return values under our own names and in our own types, or raise `SettingsError`."""
        self.apply()
        changes = {name.removeprefix(self._prefix): value for name, value in given.items()}
        if unset := [name for name, value in given.items() if value is None]:
            raise SettingsError(f'{unset[0]} needs a value; it cannot be unset')
        try:
            tuned = self._post.settings.tuned(changes)
        except SettingsError as error:
            is_coupled = isinstance(error, CoupledSettingsError) and len(changes) == 1
            raise SettingsError(f'{error}; {_WHOLE_FILES}' if is_coupled else str(error)) from None
        after, lowest = tuned.flat(), float(tuned.rules().score_thresholds.min())
        if lowest < self.floor and lowest != self._post.lowest_threshold:
            raise FloorError(lowest, self.floor)
        if unknown := changes.keys() - after.keys():
            raise SettingsError(f'{min(unknown)!r} is no parameter')
        return {name: after[name] for name in changes}


def _ros_type(parameter: schema.Parameter) -> Parameter.Type:
    return Parameter.Type[_TYPES[parameter.type] + '_ARRAY' * parameter.is_list]


def _descriptor(name: str, parameter: schema.Parameter) -> ParameterDescriptor:
    # With a fixed type, rclpy would refuse `1` for a double before any callback saw it.
    descriptor = ParameterDescriptor(name=name, description=parameter.text, dynamic_typing=True)
    constraints = ['fixed at start-up'] * (not parameter.tunable)
    if parameter.choices:
        constraints.append(f'one of {", ".join(parameter.choices)}')
    descriptor.additional_constraints = '; '.join(constraints)
    if parameter.limits and not parameter.is_list:
        ends = [*parameter.limits, *([] if parameter.special is None else [parameter.special])]
        low, high = parameter.type(min(ends)), parameter.type(max(ends))
        if parameter.type is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
