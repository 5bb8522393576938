"""The audit trail, and the hooks through which telemetry watches the core."""
