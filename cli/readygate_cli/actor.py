"""Who is running the command, for the record of a decision."""

from readygate.kube import ApiError, Kube, Resource

_REVIEWS = Resource("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews")


async def who_am_i(kube: Kube) -> str:
    """The user's name as the API server knows it. A cluster that will not tell does not stop the decision."""
    try:
        review = await kube.create(_REVIEWS, {"metadata": {}})
    except ApiError:
        return "unknown"
    return str(review["status"]["userInfo"].get("username") or "unknown")
