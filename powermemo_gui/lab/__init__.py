"""A bench that a team shares. Only `server`, `worker` and `queues` need the extra `lab`."""
