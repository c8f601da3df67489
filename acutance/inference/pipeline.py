"""What `restore` makes of its options, for files and pipes alike: a restorer, the post-processing and an encoding."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import cv2
import torch

from acutance.console import say
from acutance.engine.hardware import local_device
from acutance.engine.heap import keep_freed_memory
from acutance.inference.post_processing import PostProcessing
from acutance.inference.stream import Restorer
from acutance.inference.tiler import Tiler
from acutance.media.videos.encoders import Encoding
from acutance.media.videos.video_file import USUAL_RATE
from acutance.models.lanes import MOST_LANES
from acutance.models.network import RestorationNetwork
from acutance.options.inference import RestoreOptions


@dataclass(frozen=True)
class Pipeline:
    restorer: Restorer
    post_processing: PostProcessing
    encoding: Encoding
    rate: Fraction
    """Of a video whose source has none."""


def tiler_of(network: RestorationNetwork, options: RestoreOptions) -> Tiler:
    """On this process's device."""
    network.to(device := local_device(options.device))
    if device.type != "cpu" or not network.works_in_strips:
        keep_freed_memory()
    else:
        cv2.setNumThreads(torch.get_num_threads() // MOST_LANES)  # Its own would take the cores from the lanes.
    tiler = Tiler(network, options.precision, options, say, self_ensemble=options.self_ensemble)
    if options.compile:
        tiler.compile()
        say("The network is compiled, which can make the first frame take a minute (--compile)")
    return tiler


def pipeline_of(tilers: Iterable[Tiler], options: RestoreOptions) -> Pipeline:
    restorer = Restorer(*tilers, scene_cuts=options.scene_cuts, stills=options.stills, batches=True)
    post_processing = post_processing_of(restorer.scale, options)
    return Pipeline(restorer, post_processing, encoding_of(options), options.fps or USUAL_RATE)


def post_processing_of(scale: int, options: RestoreOptions) -> PostProcessing:
    """`scale` is that of the models."""
    fit = options.fit.shape if options.fit else None
    return PostProcessing(options.scale or scale, fit, options.strength, options.compare, options.strip_metadata)


def encoding_of(options: RestoreOptions) -> Encoding:
    strips = options.strip_metadata or options.compare
    return Encoding(options.codec, options.crf, bool(options.matrix), strips, options.compare)
