"""Which platforms a job may use."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence

from wayang_airflow.core.configuration import LOAD_KEY, Configuration
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError, suggest
from wayang_airflow.core.extras import installed_extensions
from wayang_airflow.core.properties import job
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import Description, Platform, Plugin, platform_of

_BUILT_IN = {
    "local": ("wayang_airflow.platforms.local.platform", "LocalPlatform"),
    "spark": ("wayang_airflow.platforms.spark.platform", "SparkPlatform"),
    "postgres": ("wayang_airflow.platforms.postgres.platform", "PostgresPlatform"),
}
#: Those that a job may use when none is named. They can run any plan, whatever it reads.
DEFAULT_PLATFORMS = ("local", "spark")


def named_platforms(configuration: Configuration, plugged: Mapping[str, Platform]) -> tuple[str, ...]:
    """The platforms that the user asked for. The property outranks the plugins."""
    return job.PLATFORMS.read(configuration) or tuple(plugged)


def allowed_platforms(
    configuration: Configuration, plugged: Mapping[str, Platform], order: Sequence[Operator]
) -> list[Platform]:
    targets = {name: op for op in order for name in op.hints.target_platforms}
    for name, op in targets.items():
        find_platform(name, plugged, f"the target platforms of {op.place}")
    for key, _ in configuration.items():
        if load := LOAD_KEY.fullmatch(key):
            find_platform(load[1], plugged, f'the property "{key}"')
    names = named_platforms(configuration, plugged) or dict.fromkeys((*DEFAULT_PLATFORMS, *targets))
    return [find_platform(name, plugged, job.PLATFORMS.key) for name in names]


def favoured_channels(env: JobEnvironment, platforms: Sequence[Description]) -> tuple[str, ...]:
    """The engines that the user asked for. Those of a platform that is not allowed do no harm."""
    channels = job.CHANNELS.read(env.configuration)
    for platform in platforms:
        own = [engine.channel for engine in platform.engines]
        for channel in channels:
            if platform_of(channel) == platform.name and own and channel not in own:
                env.warn(f'There is no engine "{channel}" (in {job.CHANNELS.key}). {suggest(channel, own)}')
    return channels


def find_platform(name: str, plugged: Mapping[str, Platform], asked_by: str) -> Platform:
    if name in plugged:
        return plugged[name]
    if name in _BUILT_IN:
        module, cls = _BUILT_IN[name]
        return getattr(importlib.import_module(module), cls)()
    installed = {platform.name: platform for platform in _installed()}
    if name not in installed:
        known = [*_BUILT_IN, *plugged, *installed]
        raise ConfigurationError(f'There is no platform "{name}" (in {asked_by}). {suggest(name, known)}')
    return installed[name]


def _installed() -> list[Platform]:
    found: list[Platform] = []
    for extension in installed_extensions():
        if isinstance(extension, type) and issubclass(extension, Platform | Plugin):
            extension = extension()
        if isinstance(extension, Platform | Plugin):
            found += extension.platforms if isinstance(extension, Plugin) else [extension]
    return found
