"""The columns of the matrix. Each times a job, or returns None if it does not offer the feature."""

import dataclasses
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import recfunctions

import pillarize
from features import XYZI
from harness import stopping_at_avx2
from job import SECONDS, TENSORS, Job, Timing, clock, digests, tensors


def records_of(cloud: pillarize.Cloud) -> np.ndarray:
    points = cloud.points
    return (
        points
        if points.dtype.names
        else recfunctions.unstructured_to_structured(points, None, XYZI)
    )


def place_of(cloud: pillarize.Cloud) -> dict[str, Any]:
    matrix = {} if cloud.transform is None else {"transform": np.ravel(cloud.transform).tolist()}
    return {"time_lag": cloud.time_lag, **matrix}


def native(program: subprocess.Popen, folder: Path, place: str, job: Job) -> Timing | None:
    """The C++ library, in matrix_native, with the points at `place`."""
    if job.is_scatter and place != program.args[-1]:
        return None

    def describe(cloud: pillarize.Cloud) -> dict[str, Any]:
        points = records_of(cloud)
        points.tofile(file := folder / f"{id(cloud)}.bin")
        files.append(file)
        fields = [(name, at, kind.name) for name, (kind, at) in points.dtype.fields.items()]
        return {"file": str(file), "step": points.itemsize, "fields": fields, **place_of(cloud)}

    files = [folder / "features.bin"]
    order = {
        "spec": job.spec.to_yaml(),
        "place": place,
        "seconds": SECONDS,
        "encoder": str(job.encoder or ""),
        "canvas": job.canvas,
        "channels_last": job.channels_last,
        "batches": [[list(map(describe, f.clouds)) for f in batch] for batch in job.batches],
    }
    if job.is_scatter:
        job.features.tofile(files[0])
        order["scatter"] = str(files[0])
    print(json.dumps(order), file=program.stdin, flush=True)
    answer = json.loads(program.stdout.readline())
    for file in files:
        file.unlink(missing_ok=True)
    job.check(answer["digests"])
    return Timing(answer["first"], answer["median"], answer.get("held", 0))


def python(device: str, job: Job) -> Timing | None:
    """NumPy's arrays in and out."""
    if job.is_scatter:
        on_cpu = device == "cpu"
        return job.time(lambda _: [job.scatter(*job.inputs)], list) if on_cpu else None
    voxelize = job.voxelizer(device)
    batches = [plainest(batch) for batch in job.batches]
    return job.time(lambda i: voxelize(batches[i]), tensors)


def avx2(job: Job) -> Timing | None:
    with stopping_at_avx2():
        return python("cpu", job)


def pytorch(job: Job) -> Timing | None:
    import torch

    return resident(job, lambda a: torch.from_numpy(a).cuda(), torch.cuda.current_stream())


def cupy(job: Job) -> Timing | None:
    import cupy

    return resident(job, cupy.asarray, cupy.cuda.get_current_stream())


def resident(job: Job, upload: Callable[[np.ndarray], Any], stream: Any) -> Timing | None:
    """A framework's tensors on the GPU in and out."""
    import torch

    def download(results: list[Any]) -> list[np.ndarray]:
        return [torch.from_dlpack(tensor).cpu().numpy() for tensor in results]

    if job.is_scatter:
        inputs = list(map(upload, job.inputs))
        return job.time(lambda _: [job.scatter(*inputs), stream.synchronize()][:1], download)
    if not job.is_plain:
        return None
    voxelize = job.voxelizer()
    batches = [
        plainest([
            pillarize.Frame(dataclasses.replace(c, points=upload(c.points)) for c in frame.clouds)
            for frame in batch
        ])
        for batch in job.batches
    ]  # fmt: skip
    return job.time(lambda i: voxelize(batches[i]), lambda out: download(tensors(out)))


def plainest(batch: list[pillarize.Frame]) -> Any:
    """A single cloud goes as its bare array, as users pass it."""
    return batch[0].clouds[0].points if len(batch) == len(batch[0].clouds) == 1 else batch


def client(address: str, job: Job) -> Timing | None:
    if job.is_scatter:
        return None
    batches = [plainest(batch) for batch in job.batches]
    options = {"model": job.model, "canvas": job.canvas, "channels_last": job.channels_last}
    keys = {key: value for key, value in job.keys.items() if key != "preset"}
    with pillarize.Client(address, None if job.model else job.spec, **options, **keys) as voxelize:
        return job.time(lambda i: voxelize(batches[i]), tensors)


def triton(address: str, job: Job) -> Timing | None:
    import tritonclient.grpc as protocol

    if job.is_scatter or len(job.clouds) > 1 or job.clouds[0].points.dtype != np.float32:
        return None
    parameters = {
        key: value if isinstance(value, (str, int)) else ",".join(value)
        for key, value in job.keys.items()
    }
    preset = parameters.pop("preset")
    parameters |= {"channels_last": True} if job.channels_last else {}
    names = [name for name in TENSORS if getattr(job.pillars, name) is not None]
    outputs = list(map(protocol.InferRequestedOutput, names))

    def infer(i: int) -> list[np.ndarray]:
        points = plainest(job.batches[i])
        tensor = protocol.InferInput("points", points.shape, "FP32").set_data_from_numpy(points)
        reply = connection.infer(
            job.model or preset, [tensor], outputs=outputs, parameters=parameters
        )
        return list(map(reply.as_numpy, names))

    with protocol.InferenceServerClient(address) as connection:
        return job.time(infer, list)


def command(program: Path, folder: Path, device: str, job: Job) -> Timing | None:
    """One whole run of `pillarize voxelize`, or the best of three on the CPU."""
    if job.is_scatter:
        return None
    (folder / "spec.yaml").write_text(job.spec.to_yaml())
    inputs = []
    for f, frame in enumerate(job.batches[0]):
        clouds = [
            {"file": save(cloud, folder / f"{f}-{c}").name, **place_of(cloud)}
            for c, cloud in enumerate(frame.clouds)
        ]
        inputs.append(f"{f}.frame.json")
        (folder / inputs[-1]).write_text(json.dumps({"clouds": clouds}))
    flags = ["--config", "spec.yaml", "--device", device, "-o", "out.npz"]
    flags += ["--columns", ",".join(XYZI)] if job.is_plain else []
    flags += ["--encoder", str(job.encoder)] if job.encoder else []
    flags += ["--canvas"] * job.canvas + ["--channels-last"] * job.channels_last

    def run() -> None:
        subprocess.run(
            [program, "voxelize", *inputs, *flags],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    times = []
    for _ in range(3 if device == "cpu" else 1):
        (folder / "out.npz").unlink(missing_ok=True)
        times.append(clock(run)[0])
    job.check(digests(tensors(pillarize.load_result(folder / "out.npz"))))
    return Timing(times[0], min(times))


def save(cloud: pillarize.Cloud, stem: Path) -> Path:
    """A .npy, or a binary PCD for records."""
    points = cloud.points
    if points.dtype.names is None:
        np.save(path := stem.with_suffix(".npy"), points)
        return path
    columns, end = [], 0
    for name, (kind, offset) in [*points.dtype.fields.items(), (None, (None, points.itemsize))]:
        columns += [("_", 1, "U", offset - end)] if offset > end else []
        if name is not None:
            columns.append((name, kind.itemsize, kind.kind.upper(), 1))
            end = offset + kind.itemsize
    rows = zip(("FIELDS", "SIZE", "TYPE", "COUNT"), *columns, strict=True)
    header = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    header += f"WIDTH {len(points)}\nHEIGHT 1\nPOINTS {len(points)}\nDATA binary\n"
    (path := stem.with_suffix(".pcd")).write_bytes(
        f"VERSION 0.7\n{header}".encode() + points.tobytes()
    )
    return path
