"""`readygate check`: what the API server and admission would say about manifests, without a cluster."""
