"""A GatePolicy holds two tenants' pods for a Signal. Then each tenant's pods go at its own rate."""

from readygate.kube.resources import JOBS, NAMESPACES, POLICIES, SIGNALS, TENANTS
from readygate_cli.demo import fleet
from readygate_cli.demo.fleet import FAULTY_NODE
from readygate_cli.demo.snapshot import Snapshot
from readygate_cli.demo.stage import Stage

FAST, SLOW = "research", "analytics"
RATES = {FAST: 12, SLOW: 4}  # releases a second. A tenant's namespace and its Job have its name.
BURST = 2
PODS = 36
TIMING_SLACK_SECONDS = 0.25  # a release is recorded a moment after its token is taken

NEEDS_DATASET = {"needs": "dataset"}
POLICY = {
    "metadata": {"name": "dataset"},
    "spec": {
        "owner": "data-platform",
        "podSelector": {"matchLabels": NEEDS_DATASET},
        "requirements": [{"signal": {"name": "dataset", "namespace": "datasets"}}],
    },
}
SIGNAL = {"metadata": {"name": "dataset", "namespace": "datasets"}, "spec": {"ready": True, "message": "1.2 TB staged"}}


async def play(stage: Stage) -> None:
    stage.say("The policy dataset holds pods until the Signal dataset says ready.")
    await stage.kube.create(NAMESPACES, fleet.namespace("datasets"))
    await stage.kube.create(POLICIES, POLICY)
    for tenant, rate in RATES.items():
        stage.say(f"The tenant {tenant} may release {rate} pods a second.")
        await stage.kube.create(NAMESPACES, fleet.namespace(tenant))
        spec = {"namespaceSelector": {"matchLabels": {"team": tenant}}, "releasesPerSecond": rate, "burst": BURST}
        await stage.kube.create(TENANTS, {"metadata": {"name": tenant}, "spec": spec})
    await stage.pause(1.5)

    stage.say(f"Each submits a Job of {PODS} pods.")
    for tenant in RATES:
        await stage.kube.create(JOBS, fleet.job(tenant, PODS, gpus=1, labels=NEEDS_DATASET, run_for="2s"), tenant)
    await stage.expect(f"All {PODS * len(RATES)} pods are gated.", _all_gated)
    await stage.expect_to_last("They stay gated, though GPUs are free.", _all_gated)

    stage.say("The dataset is staged, and the Signal is set.")
    await stage.kube.create(SIGNALS, SIGNAL)
    fast_seconds = await _expect_drain(stage, FAST)
    slow_seconds = await _expect_drain(stage, SLOW)
    stage.check(f"{FAST} drained faster than {SLOW}.", fast_seconds < slow_seconds)
    snapshot = await stage.expect(
        "Both Jobs ran to their end.", lambda now: all(now.in_phase(job, "Succeeded") == PODS for job in RATES)
    )
    stage.check(f"No pod ran on the held node {FAULTY_NODE}.", all(pod.node != FAULTY_NODE for pod in snapshot.pods))


def _all_gated(snapshot: Snapshot) -> bool:
    return all(snapshot.gated(job) == PODS for job in RATES)


async def _expect_drain(stage: Stage, tenant: str) -> float:
    """Returns the time from the tenant's first release to its last, as the pods' annotations record them."""
    snapshot = await stage.expect(
        f"{tenant}: all {PODS} pods are released, each with its record.",
        lambda now: not now.gated(tenant) and len(_release_times(now, tenant)) == PODS,
    )
    times = _release_times(snapshot, tenant)
    seconds = max(times) - min(times)
    metered, rate = PODS - BURST, RATES[tenant]
    stage.check(
        f"{tenant}: {BURST} at once, then {metered} in {seconds:.1f} s, within its limit.",
        seconds + TIMING_SLACK_SECONDS >= metered / rate,
    )
    return seconds


def _release_times(snapshot: Snapshot, job: str) -> list[float]:
    return [pod.released_at for pod in snapshot.pods_of(job) if pod.released_at is not None]
