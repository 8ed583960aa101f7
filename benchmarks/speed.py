"""Time and memory of everything, beside the nearest peer in the same run. Run it on an idle machine.

Times are warm and end to end, the least of several calls. Memory is the peak beyond the input.
"""

import functools
import importlib.util
import os

import numpy as np
import peers
import speed_interfaces
import speed_tools
import suites
from common import blobs, noisy, parser, peak_bytes, row, seconds, table, verdict

from napari_fcm.engine import METHODS, segment

# How many times as fast as KMeans each method must be, where that is not 4.
AGAINST_KMEANS = {"auto": 1, "flicm": 1, "frfcm": 1, "fcmkm": 1, "fkmfcm": 1, "kwflicm": 0.5, "bcfcm": 0.5}
LEAN = {"fcm", "fcm_s", "fcm_s1", "fcm_s2", "enfcm", "fgfcm", "ndfcm_p", "fndfcm_p"}
ON_HISTOGRAM = {"fcm", "enfcm", "fgfcm", "fndfcm_p", "frfcm"}


def targets(options):
    """A noisy 2048² image with 4 classes."""
    truth = blobs((2048, 2048))
    for dtype in "uint8", "uint16", "float32":
        image, colour = noisy(truth, dtype), noisy(truth, dtype, 3)
        peer_calls = {
            "KMeans": functools.partial(peers.kmeans, image, 4),
            "multi-Otsu": functools.partial(peers.multiotsu, image, 4),
            "scikit-fuzzy": functools.partial(peers.skfuzzy, image, 4),
            "NL means": functools.partial(peers.nl_means, image, (5, 21)),
            "NL means, both": functools.partial(peers.nl_means, image, (5, 21), (3, 5)),
            "flicm, colour": functools.partial(segment, colour, 4, "flicm"),
        }
        peer_seconds = functools.cache(lambda name, calls=peer_calls: seconds(calls[name]))
        table(dtype, "ms", "Peer", "Peer's ms", "Times as fast", "Target", "Bytes a pixel", "Target")
        for method in options.methods:
            given = colour if method == "afwa_fcm" else image
            run = functools.partial(segment, given, 4, method)
            elapsed, memory = seconds(run), peak_bytes(run) / given.size
            limit = 24 if method in LEAN else 56 if method == "flicm" else 72
            wanted = {
                "fcm": {"multi-Otsu": 2 if dtype == "float32" else 5}
                | ({} if options.quick else {"scikit-fuzzy": 500}),
                "fcm_nls": {"NL means": 4},
                "asfcm": {"NL means, both": 4},
                "afwa_fcm": {"flicm, colour": 0.2},
            }.get(method, {"KMeans": AGAINST_KMEANS.get(method, 4)})
            for peer, factor in wanted.items():
                ratio = peer_seconds(peer) / elapsed
                speed = (
                    f"{1000 * peer_seconds(peer):.0f}",
                    f"{ratio:.2f}",
                    f"{factor} {verdict(ratio >= factor)}",
                )
                row(
                    method,
                    f"{1000 * elapsed:.1f}",
                    peer,
                    *speed,
                    f"{memory:.0f}",
                    f"{limit} {verdict(memory <= limit)}",
                )


def scenes():
    """Name -> (image, arguments, extra work per pixel beside the first scene)."""
    truth = blobs((2048, 2048))
    image = noisy(truth)
    yield "2048²", image, {}, 1
    yield "128²", noisy(blobs((128, 128))), {}, 1
    yield "6500²", noisy(blobs((6500, 6500))), {}, 1
    yield "256³", noisy(blobs((256,) * 3)), {}, 26 / 8
    yield "uint16", noisy(truth, "uint16"), {}, 1
    yield "float32", noisy(truth, "float32"), {}, 1
    yield "RGB", noisy(truth, channels=3), {}, 3
    yield "masked", image, {"mask": blobs(truth.shape, 2, seed=1) == 1}, 1
    yield "500 frames", noisy(blobs((500, 128, 128))), {"axes": "TYX"}, 1
    yield "c = 2", noisy(blobs(truth.shape, 2)), {"n_clusters": 2}, 1
    yield "c = 8", noisy(blobs(truth.shape, 8)), {"n_clusters": 8}, 2
    yield "m = 1.5", image, {"m": 1.5}, 1
    yield "m = 2.3", image, {"m": 2.3}, 1


def matrix(options):
    """Every method on every kind of input.

    "Per pixel" is the time per pixel over that on 2048², allowing for extra neighbours, channels and classes.
    "Per iteration" also divides both by their iterations; its target is 4. Ten times the pixels may take 12
    times as long, and 128² must take under 5 ms with a histogram method and 30 ms with auto.
    """
    measured = "ms", "ns a pixel", "Iterations", "Bytes a pixel", "KMeans / ours", "Per pixel"
    table("Input", "Method", *measured, "Per iteration", "Size target")
    base = {}
    for name, image, arguments, allowance in scenes():
        arguments = {"n_clusters": 4} | arguments
        channels = 3 if name == "RGB" else 1
        frames = (
            image if "axes" in arguments else [image[arguments["mask"]] if "mask" in arguments else image]
        )
        peer = seconds(
            lambda f=frames, a=arguments, c=channels: [peers.kmeans(x, a["n_clusters"], c) for x in f], 0.3
        )
        for method in options.methods:
            run = functools.partial(segment, image, method=method, **arguments)
            n_iter, elapsed, memory = measure(run)
            pixels = image.size // channels
            first_time, first_n_iter = base.setdefault(method, (elapsed / pixels, n_iter))
            cost = elapsed / pixels / first_time / allowance
            per_iteration = cost * first_n_iter / n_iter
            size = verdict(cost <= 1.2) if name == "6500²" else ""
            if name == "128²" and method in {*ON_HISTOGRAM, "auto"}:
                size = verdict(elapsed < (0.03 if method == "auto" else 0.005))
            timing = f"{1000 * elapsed:.1f}", f"{1e9 * elapsed / pixels:.1f}", f"{n_iter:.0f}"
            ratios = (
                f"{peer / elapsed:.1f}",
                f"{cost:.2f}",
                f"{per_iteration:.2f} {verdict(per_iteration <= 4)}",
            )
            row(name, method, *timing, f"{memory / pixels:.0f}", *ratios, size)


def measure(run):
    """Iterations, seconds and peak bytes. The call that counts memory warms up the timed ones."""
    n_iter = []
    memory = peak_bytes(lambda: n_iter.append(np.mean(run().n_iter)))
    return n_iter[0], seconds(run, 0.15), memory


def threads(options):
    """Two threads against one, on 6500², or on 2048² for non-local means."""
    large, smaller = noisy(blobs((6500, 6500))), noisy(blobs((2048, 2048)))
    table("Method", "1 thread, ms", "2 threads, ms", "Gain", "Target 1.6")
    for method in options.methods:
        times, image = [], smaller if method in ("asfcm", "fcm_nls") else large
        for count in "12":
            os.environ["NUMBA_NUM_THREADS"] = count
            times.append(seconds(functools.partial(segment, image, 4, method), 0.3))
        del os.environ["NUMBA_NUM_THREADS"]
        gain = times[0] / times[1]
        row(method, *(f"{1000 * each:.0f}" for each in times), f"{gain:.2f}", verdict(gain >= 1.6))


def brain(options):
    """auto on a 1 mm brain, beside ANTsPy's N4 + Atropos."""
    if not importlib.util.find_spec("ants"):
        print("Skipped: it needs antspyx.")
        return
    case = suites.load(options.data, "brainweb")[1]
    run = functools.partial(segment, case.image, 3, mask=case.mask, spacing=case.spacing)
    ours, theirs = seconds(run, 5), seconds(lambda: peers.atropos([case.image], case.mask, case.spacing))
    table("auto, s", "N4 + Atropos, s", "Times as fast", "Target 50", "Bytes a voxel")
    memory = peak_bytes(run) / case.image.size
    row(f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}", verdict(theirs >= 50 * ours), f"{memory:.0f}")


def main():
    others = speed_tools.tools, speed_interfaces.startup, speed_interfaces.interfaces
    parts = {part.__name__: part for part in (targets, matrix, threads, brain, *others)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    arguments.add_argument("--methods", nargs="+", default=list(METHODS))
    arguments.add_argument("--quick", action="store_true", help="leave out scikit-fuzzy, which takes minutes")
    options = arguments.parse_args()
    for method in options.methods:  # Compile outside the clock.
        segment(noisy(blobs((128, 128))), 4, method)
    for name in options.parts or parts:
        print(f"\n## {name}\n\n{parts[name].__doc__}")
        parts[name](options)


if __name__ == "__main__":
    main()
