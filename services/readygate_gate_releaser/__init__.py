"""Meters the release of gated pods per tenant, and carries out expiry."""
