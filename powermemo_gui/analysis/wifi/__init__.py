"""Wi-Fi traffic, its owners and airtime, and the energy that it causes."""
