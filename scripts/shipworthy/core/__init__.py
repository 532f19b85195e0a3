"""What every domain shares: findings, steps, records, digests, settings and sources."""
