"""The custom resources and the records kept in annotations. The CRDs are generated from these models."""
