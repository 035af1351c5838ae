"""What a renewal of the credentials keeps."""

import pytest
import yaml

from readygate.kube.credentials import load_credentials
from readygate.runtime.certificates import make_authority


@pytest.mark.parametrize(
    ("change", "keeps_connections"),
    [(None, True), ("authority", False), ("verification", False)],
)
async def test_a_renewal_takes_the_new_token_and_new_tls_only_if_that_has_changed(tmp_path, change, keeps_connections):
    authority, kubeconfig = tmp_path / "ca.crt", tmp_path / "kubeconfig"

    async def load(token, **cluster):
        cluster |= {"server": "https://127.0.0.1:1", "certificate-authority": str(authority)}
        document = {
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": {"token": token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        }
        kubeconfig.write_text(yaml.safe_dump(document))
        return await load_credentials(str(kubeconfig), None)

    authority.write_bytes(make_authority("first").certificate)
    old = await load("old")
    if change == "authority":
        authority.write_bytes(make_authority("second").certificate)
    renewed = old.renewed(await load("new", **{"insecure-skip-tls-verify": change == "verification"}))

    assert (renewed.authorization, renewed.tls is old.tls) == ("Bearer new", keeps_connections)
